# Finds devices, and shares their memory between processes.
from libc.stdint cimport int64_t, uint64_t

from pyx.includes.api cimport skiff_place
from pyx.memory.memory_ops cimport Address, Device, IpcKey, MemoryOps

# Resolves a caller's skiff_place and pointer, and checks the bytes from offset `low` to `high`. It
# is fast unless it loads the driver. `stream` becomes SKIFF_NO_STREAM if there is none to wait for.
cdef extern int place_read(const skiff_place* place, const void* memory, int64_t low, int64_t high,
                           Address* address, void** stream) noexcept nogil
# `device` becomes NULL for "cpu". "cuda" means "cuda:0". ENOENT lists the names. It may be slow.
cdef extern int device_named(const char* name, Device** device) noexcept nogil
# NULL unless `code` is SKIFF_CUDA or SKIFF_OPENCL.
cdef extern const MemoryOps* memory_ops_of(unsigned code) noexcept nogil

# Quickly describes the bytes from offset `low` to `high`. EPERM says why they cannot be shared.
cdef extern int ipc_export(const Address* memory, int64_t low, int64_t high,
                           IpcKey* ipc_key) noexcept nogil
# The GPU that is to copy between that memory and the host: one that this process already uses, if
# there is any, since a context takes hundreds of megabytes. EPERM.
cdef extern int ipc_choose_device(const IpcKey* ipc_key, Device** device) noexcept nogil
# Returns the memory as `device` addresses it, and how many bytes lie before it and from it on. For
# a key from this process, the address is of the memory's own device. It is slow the first time, and
# EPERM says why it cannot be done.
cdef extern int ipc_open(const IpcKey* ipc_key, Device* device, Address* memory, uint64_t* before,
                         uint64_t* after) noexcept nogil
# Returns at once, and True if that was the last use of a mapping. Another thread then unmaps it:
# with `linger` after a second, in case it is wanted again.
cdef extern bint ipc_close(const Address* memory, bint linger) noexcept nogil
# Returns once all that was closed without `linger` is unmapped, which may wait for the device.
cdef extern void ipc_unmap_closed() noexcept nogil
cdef extern void device_release_later(const Address* memory) noexcept nogil

# Whether the device copies this host memory at full speed: it is the program's own pinned memory,
# or from skiff_alloc, which is then pinned until it is freed.
cdef extern bint host_memory_pin(Device* device, const void* memory, uint64_t length) noexcept nogil
# Prepares CUDA memory for GPUDirect RDMA.
cdef extern int enable_gpu_direct(const Address* memory) noexcept nogil
