"""Describes our CUDA memory for another process. devices.pxd declares ipc_export."""
from libc.errno cimport EPERM
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_system
from pyx.includes.atomic cimport atomic_get, atomic_replace
from pyx.includes.linux cimport (
    getentropy, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)
from pyx.memory.cuda.api cimport (
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
    CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, cu, cuda_explain,
    cuda_pointer_attribute,
)
from pyx.memory.cuda.chunk_server cimport chunks_export, chunks_identify
from pyx.memory.cuda.context cimport SavedContext, cuda_enter, cuda_leave_with, cuda_start, is_cuda
from pyx.memory.memory_ops cimport DEVICE_IDENTITY, Address

cdef enum:
    CACHE_SIZE = 64

cdef uint64_t this_process  # random, since process ids repeat across containers
cdef pthread_mutex_t cache_lock
cdef Export cache[CACHE_SIZE]  # of whole allocations, by buffer id


cdef int init_process_id() noexcept nogil:
    cdef uint64_t name
    if atomic_get(&this_process) == 0:
        if getentropy(&name, sizeof(name)) < 0:
            return fail_system("cannot get random bytes")
        atomic_replace(&this_process, 0, name | 1)
    return 0


cdef int check_virtual(const char* memory) noexcept nogil:
    if cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_IS_MANAGED):
        return fail(EPERM, "CUDA IPC cannot share managed memory; allocate it with cudaMalloc or "
                    "skiff.zeros")
    if cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE):
        return fail(EPERM, "CUDA IPC cannot share memory from a stream-ordered pool "
                    "(cudaMallocAsync); allocate it with cudaMalloc or skiff.zeros")
    if not (cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES)
            & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR):
        return fail(EPERM, "CUDA IPC cannot share this virtual memory, because cuMemCreate was not "
                    "asked for CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR; ask for that, or use "
                    "skiff.zeros")
    return 0


cdef int export_allocation(const char* memory, Export* out) noexcept nogil:
    cdef int status = (cu().MemGetAddressRange(&out.base, &out.size, memory)
                       or cu().IpcGetMemHandle(&out.handle, out.base))
    if status != 0:
        return fail(EPERM, "CUDA IPC cannot share this memory: %s", cuda_explain(status))
    pthread_mutex_lock(&cache_lock)
    cache[out.buffer % CACHE_SIZE] = out[0]
    pthread_mutex_unlock(&cache_lock)
    return 0


cdef int export_range(Address memory, size_t length, Export* out) noexcept nogil:
    cdef SavedContext saved
    cdef uint64_t buffer = cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_BUFFER_ID)
    pthread_mutex_lock(&cache_lock)
    out[0] = cache[buffer % CACHE_SIZE]
    pthread_mutex_unlock(&cache_lock)
    if out.buffer == buffer and <size_t>(memory.at - out.base) < out.size:
        return 0
    memset(out, 0, sizeof(Export))
    out.process, out.buffer = atomic_get(&this_process), buffer
    if (cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
            and not cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_IS_MANAGED)):
        return (cuda_enter(memory.device, &saved)
                or cuda_leave_with(&saved, export_allocation(memory.at, out)))
    return check_virtual(memory.at) or chunks_export(&memory, length, out)


cdef public int ipc_export(const Address* memory, int64_t low, int64_t high,
                           IpcKey* ipc_key) noexcept nogil:
    cdef Address first = memory[0]
    cdef Key key
    if not is_cuda(memory.device):
        return fail(EPERM, "of device memory, only CUDA's can be shared between processes")
    first.at += low
    cdef int result = (min(cuda_start(), 0) or init_process_id()
                       or export_range(first, high - low, &key.allocation))
    if result < 0:
        return result
    key.offset = memory.at - key.allocation.base
    memset(ipc_key, 0, sizeof(IpcKey))
    memcpy(ipc_key.identity, memory.device.identity, DEVICE_IDENTITY)
    memcpy(ipc_key.key, &key, sizeof(key))
    return 0


cdef bint export_is_ours(const Export* allocation) noexcept nogil:
    return allocation.process == <uint64_t>atomic_get(&this_process)


cdef bint export_is_current(const Export* allocation) noexcept nogil:
    if allocation.is_virtual:
        return chunks_identify(allocation.base, allocation.size) == allocation.buffer
    return (cuda_pointer_attribute(allocation.base, CU_POINTER_ATTRIBUTE_BUFFER_ID)
            == allocation.buffer)
