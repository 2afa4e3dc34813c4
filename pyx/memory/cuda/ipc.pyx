"""CUDA IPC: exports an allocation's IPC handle, and opens that of another process.

Opening is slow, so a mapping may linger after its last use. devices.pxd declares the functions.
"""
from libc.errno cimport EPERM
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset
from posix.unistd cimport usleep

from pyx.base.errors cimport fail, fail_memory, fail_system, last_error
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.atomic cimport atomic_get, atomic_replace
from pyx.includes.linux cimport (
    getentropy, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)
from pyx.includes.threads cimport now
from pyx.memory.cuda.api cimport (
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CU_POINTER_ATTRIBUTE_BUFFER_ID,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, IpcHandle, cu, cuda_explain, cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport (
    SavedContext, cuda_device_at, cuda_enter, cuda_leave, cuda_start, is_cuda,
)
from pyx.memory.memory_ops cimport DEVICE_IDENTITY, Address, Device, IpcKey

cdef enum:
    EXPORT_CACHE_SIZE = 64

cdef const double LINGER = 1.0

# A whole allocation, as its owner sees it.
cdef struct Export:
    uint64_t process, buffer
    char* base
    size_t size
    IpcHandle handle

# What IpcKey.key holds.
cdef struct Key:
    Export allocation
    uint64_t offset

cdef struct Import:
    Import* next
    Export allocation
    Device* device
    char* base
    int users
    double expiry  # once it has no users

cdef pthread_mutex_t mapping_lock  # held across the driver's slow calls, and taken first
cdef pthread_mutex_t imports_lock
cdef Import* imports
cdef bint has_evictor
cdef uint64_t this_process  # random, since process ids repeat across containers
cdef pthread_mutex_t exports_lock
cdef Export exports[EXPORT_CACHE_SIZE]  # by buffer id, which is never used again


cdef bint hold_existing(const Export* allocation, char** base) noexcept nogil:
    pthread_mutex_lock(&imports_lock)
    cdef Import* entry = imports
    while entry != NULL and (entry.allocation.buffer != allocation.buffer
                             or memcmp(&entry.allocation, allocation, sizeof(Export)) != 0):
        entry = entry.next
    if entry != NULL:
        entry.users += 1
        base[0] = entry.base
    pthread_mutex_unlock(&imports_lock)
    return entry != NULL


cdef Import* take_expired(double time) noexcept nogil:
    cdef Import** link = &imports
    pthread_mutex_lock(&imports_lock)
    while link[0] != NULL and (link[0].users > 0 or link[0].expiry > time):
        link = &link[0].next
    cdef Import* entry = link[0]
    if entry != NULL:
        link[0] = entry.next
    pthread_mutex_unlock(&imports_lock)
    return entry


cdef void unmap_expired(double time) noexcept nogil:
    cdef SavedContext saved
    cdef Import* entry = take_expired(time)
    while entry != NULL:
        if cuda_enter(entry.device, &saved) == 0:
            cu().IpcCloseMemHandle(entry.base)
            cuda_leave(&saved)
        free(entry)
        entry = take_expired(time)


cdef int map_entry(Import* entry) noexcept nogil:
    cdef SavedContext saved
    cdef int status = cuda_enter(entry.device, &saved)
    if status < 0:
        return status
    status = cu().IpcOpenMemHandle(&entry.base, entry.allocation.handle,
                                   CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    cuda_leave(&saved)
    if status != 0:
        return fail(EPERM, "CUDA IPC could not open the memory: %s (error %d)",
                    cuda_explain(status), status)
    return 0


cdef int hold_new(Device* device, const Export* allocation, char** base) noexcept nogil:
    global imports
    cdef Import* entry = <Import*>calloc(1, sizeof(Import))
    if entry == NULL:
        return fail_memory()
    entry.allocation, entry.device, entry.users = allocation[0], device, 1
    if map_entry(entry) < 0:
        # The driver refuses an allocation that has taken the place of one that lingers here.
        unmap_expired(INFINITY)
        if map_entry(entry) < 0:
            free(entry)
            return -EPERM
    base[0] = entry.base
    pthread_mutex_lock(&imports_lock)
    entry.next, imports = imports, entry
    pthread_mutex_unlock(&imports_lock)
    return 0


cdef int import_hold(Device* device, const Export* allocation, char** base) noexcept nogil:
    if hold_existing(allocation, base):
        return 0
    pthread_mutex_lock(&mapping_lock)
    cdef int result = 0 if hold_existing(allocation, base) else hold_new(device, allocation, base)
    pthread_mutex_unlock(&mapping_lock)
    return result


cdef void evict(double time) noexcept nogil:
    pthread_mutex_lock(&mapping_lock)
    unmap_expired(time)
    pthread_mutex_unlock(&mapping_lock)


cdef double next_expiry() noexcept nogil:
    """If no mapping lingers, it also records that the eviction thread is about to end."""
    global has_evictor
    cdef double soonest = INFINITY
    pthread_mutex_lock(&imports_lock)
    cdef Import* entry = imports
    while entry != NULL:
        if entry.users == 0:
            soonest = min(soonest, entry.expiry)
        entry = entry.next
    has_evictor = soonest != INFINITY
    pthread_mutex_unlock(&imports_lock)
    return soonest


cdef void evict_until_none_linger(void* context, int index) noexcept nogil:
    cdef double expiry = now() + LINGER
    while expiry != INFINITY:
        usleep(<unsigned>(max(expiry - now(), 0.0) * 1e6) + 1)
        evict(now())
        expiry = next_expiry()


cdef void import_drop(const char* memory, bint linger) noexcept nogil:
    """`memory` is anywhere in the allocation. Nothing happens if it is this process's own."""
    global has_evictor
    cdef bint unused = False
    pthread_mutex_lock(&imports_lock)
    cdef Import* entry = imports
    while entry != NULL and (entry.users == 0
                             or <size_t>(memory - entry.base) >= entry.allocation.size):
        entry = entry.next
    if entry != NULL:
        entry.users -= 1
        unused = entry.users == 0
        if unused and linger and not has_evictor:
            has_evictor = thread_pool_run(evict_until_none_linger, NULL, 0) == 0
        linger &= has_evictor
        entry.expiry = now() + LINGER if linger else 0
    pthread_mutex_unlock(&imports_lock)
    if unused and not linger:
        evict(0)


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


cdef public int ipc_export(const Address* memory, IpcKey* ipc_key) noexcept nogil:
    cdef Key key
    if not is_cuda(memory.device):
        return fail(EPERM, "of device memory, only CUDA's can be shared between processes")
    cdef int result = cuda_start()
    if result < 0:
        return result
    cdef uint64_t buffer = cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_BUFFER_ID)
    pthread_mutex_lock(&exports_lock)
    key.allocation = exports[buffer % EXPORT_CACHE_SIZE]
    pthread_mutex_unlock(&exports_lock)
    if (key.allocation.buffer != buffer
            or <size_t>(memory.at - key.allocation.base) >= key.allocation.size):
        memset(&key, 0, sizeof(key))
        key.allocation.buffer = buffer
        result = export_allocation(memory, &key.allocation)
        if result < 0:
            return result
        pthread_mutex_lock(&exports_lock)
        exports[buffer % EXPORT_CACHE_SIZE] = key.allocation
        pthread_mutex_unlock(&exports_lock)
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


cdef public int ipc_open(const IpcKey* ipc_key, Address* memory, uint64_t* before,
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


cdef public void ipc_close(const Address* memory, bint linger) noexcept nogil:
    if is_cuda(memory.device) and cuda_start() > 0:
        import_drop(memory.at, linger)
