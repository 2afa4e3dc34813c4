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

# EPERM says why this memory cannot be shared. It is quick.
cdef extern int ipc_export(const Address* memory, IpcKey* ipc_key) noexcept nogil
# Returns the shared address, and how many bytes lie before it and from it on. A key from this
# process opens too. It is slow the first time, and EPERM says why it cannot be done.
cdef extern int ipc_open(const IpcKey* ipc_key, Address* memory, uint64_t* before,
                         uint64_t* after) noexcept nogil
# With `linger` the mapping stays for a second, in case it is wanted again.
cdef extern void ipc_close(const Address* memory, bint linger) noexcept nogil
# `is_ours` is true for our own allocation, and false for memory from ipc_open.
cdef extern void device_release_later(const Address* memory, bint is_ours) noexcept nogil

# Whether the device copies this host memory at full speed: it is the program's own pinned memory,
# or from skiff_alloc, which is then pinned until it is freed.
cdef extern bint host_memory_pin(Device* device, const void* memory, uint64_t length) noexcept nogil
# Prepares CUDA memory for GPUDirect RDMA.
cdef extern int enable_gpu_direct(const Address* memory) noexcept nogil
