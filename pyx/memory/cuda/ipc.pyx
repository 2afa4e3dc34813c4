"""CUDA IPC: exports an allocation's IPC handle, and opens that of another process."""
from libc.errno cimport EPERM
from libc.string cimport memcmp, memcpy, memset

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.includes.atomic cimport atomic_get, atomic_replace
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, cu, cuda_explain,
    cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport (
    SavedContext, cuda_device_at, cuda_enter, cuda_leave, cuda_start,
)
from pyx.memory.cuda.ipc_cache cimport Export, import_drop, import_hold
from pyx.memory.memory_ops cimport DEVICE_IDENTITY, Device


cdef extern from "<sys/random.h>" nogil:
    int getentropy(void* data, size_t length)

cdef enum:
    EXPORT_CACHE_SIZE = 64

# What IpcKey.key holds.
cdef struct Key:
    Export allocation
    uint64_t offset

cdef uint64_t this_process  # random, since process ids repeat across containers
cdef pthread_mutex_t lock
cdef Export exports[EXPORT_CACHE_SIZE]  # by buffer id, which is never used again


cdef int init_process_id() noexcept nogil:
    cdef uint64_t name
    if atomic_get(&this_process) == 0:
        if getentropy(&name, sizeof(name)) < 0:
            return fail_system("cannot get random bytes")
        atomic_replace(&this_process, 0, name | 1)
    return 0


cdef int check_shareable(const char* memory) noexcept nogil:
    if cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_IS_MANAGED):
        return fail(EPERM, "CUDA IPC cannot share managed memory; allocate it with cudaMalloc or "
                    "skiff.zeros")
    if cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE):
        return 0
    if cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE):
        return fail(EPERM, "CUDA IPC cannot share memory from a stream-ordered pool "
                    "(cudaMallocAsync); allocate it with cudaMalloc or skiff.zeros")
    return fail(EPERM, "CUDA IPC cannot share memory that was mapped with the virtual memory API, "
                "as PyTorch's expandable_segments is; turn that off, or use skiff.zeros")


cdef int export_allocation(const Address* memory, Export* out) noexcept nogil:
    cdef SavedContext saved
    cdef int status = (init_process_id() or check_shareable(memory.at)
                       or cuda_enter(memory.device, &saved))
    if status < 0:
        return status
    out.process = atomic_get(&this_process)
    status = (cu().MemGetAddressRange(&out.base, &out.size, memory.at)
              or cu().IpcGetMemHandle(&out.handle, out.base))
    cuda_leave(&saved)
    if status != 0:
        return fail(EPERM, "CUDA IPC cannot share this memory: %s", cuda_explain(status))
    return 0


cdef int cuda_ipc_export(const Address* memory, IpcKey* ipc_key) noexcept nogil:
    cdef Key key
    cdef int result = cuda_start()
    if result < 0:
        return result
    cdef uint64_t buffer = cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_BUFFER_ID)
    pthread_mutex_lock(&lock)
    key.allocation = exports[buffer % EXPORT_CACHE_SIZE]
    pthread_mutex_unlock(&lock)
    if (key.allocation.buffer != buffer
            or <size_t>(memory.at - key.allocation.base) >= key.allocation.size):
        memset(&key, 0, sizeof(key))
        key.allocation.buffer = buffer
        result = export_allocation(memory, &key.allocation)
        if result < 0:
            return result
        pthread_mutex_lock(&lock)
        exports[buffer % EXPORT_CACHE_SIZE] = key.allocation
        pthread_mutex_unlock(&lock)
    key.offset = memory.at - key.allocation.base
    memset(ipc_key, 0, sizeof(IpcKey))
    memcpy(ipc_key.identity, memory.device.identity, DEVICE_IDENTITY)
    memcpy(ipc_key.key, &key, sizeof(key))
    return 0


cdef Device* device_identified(const unsigned char* identity) noexcept nogil:
    """Ordinals differ between processes."""
    cdef int count = cuda_start()
    cdef int ordinal
    for ordinal in range(count):
        if memcmp(cuda_device_at(ordinal).identity, identity, DEVICE_IDENTITY) == 0:
            return cuda_device_at(ordinal)
    if count > 0:
        fail(EPERM, "the GPU is not among its devices; see CUDA_VISIBLE_DEVICES")
    return NULL


cdef bint is_still_ours(const Export* allocation) noexcept nogil:
    return (cuda_pointer_attribute(allocation.base, CU_POINTER_ATTRIBUTE_BUFFER_ID)
            == allocation.buffer)


cdef int cuda_ipc_open(const IpcKey* ipc_key, Address* memory, uint64_t* before,
                       uint64_t* after) noexcept nogil:
    cdef Key key
    memcpy(&key, ipc_key.key, sizeof(key))
    cdef char* base = key.allocation.base
    cdef Device* device = device_identified(ipc_key.identity)
    if device == NULL:
        return fail(EPERM, "the process that would open the memory cannot use CUDA IPC: %s",
                    last_error())
    if key.offset > key.allocation.size or key.allocation.process == 0:
        return fail(EPERM, "the description of the shared CUDA memory is malformed")
    if key.allocation.process != <uint64_t>atomic_get(&this_process):
        if import_hold(device, &key.allocation, &base) < 0:
            return -EPERM
    elif not is_still_ours(&key.allocation):
        return fail(EPERM, "the shared CUDA memory has been freed")
    memory[0] = Address(device, NULL, base + key.offset)
    before[0], after[0] = key.offset, key.allocation.size - key.offset
    return 0


cdef void cuda_ipc_close(const Address* memory, bint linger) noexcept nogil:
    if cuda_start() > 0:
        import_drop(memory.at, linger)
