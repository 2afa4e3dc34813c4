"""Maps other processes' CUDA memory, in the context of the GPU that is to copy it.

Mapping is slow, so a mapping may linger after its last use. devices.pxd declares the functions.
"""
from libc.errno cimport EPERM
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy
from posix.unistd cimport usleep

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.system cimport sleep_with_backoff
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.threads cimport now
from pyx.memory.cuda.api cimport CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, cu, cuda_explain
from pyx.memory.cuda.chunk_client cimport chunks_map, chunks_unmap
from pyx.memory.cuda.context cimport (
    PRIMARY, Gpu, SavedContext, cuda_device_at, cuda_enter_context, cuda_is_in_use, cuda_leave,
    cuda_leave_with, cuda_start, is_cuda,
)
from pyx.memory.cuda.export cimport Export, Key, export_is_current, export_is_ours
from pyx.memory.cuda.work_context cimport cuda_has_waiting_stream, cuda_work_context
from pyx.memory.memory_ops cimport DEVICE_IDENTITY, Address, Device, IpcKey

cdef const double LINGER = 1.0
cdef const double RETRY_INTERVAL = 0.01
cdef const double BLOCKED_AFTER = 3.0  # seconds

# An attempt to map on a pool thread, which its caller may give up on.
cdef struct Attempt:
    Export allocation
    Device* device
    int references  # atomic
    char reason[SKIFF_MAX_TEXT]  # why it failed

cdef struct Import:
    Import* next
    Export allocation
    Device* device
    int which  # of the device's contexts
    char* base
    int users
    double expiry  # once it has no users

# All but the last are held across the driver's slow calls. They are taken in this order.
cdef pthread_mutex_t mapping_locks[2]  # for each context
cdef pthread_mutex_t unmapping_lock
cdef pthread_mutex_t imports_lock
cdef Import* imports
cdef bint has_evictor


cdef bint hold_existing(const Device* device, const Export* allocation, char** base) noexcept nogil:
    pthread_mutex_lock(&imports_lock)
    cdef Import* entry = imports
    while entry != NULL and (entry.allocation.buffer != allocation.buffer or entry.device != device
                             or memcmp(&entry.allocation, allocation, sizeof(Export)) != 0):
        entry = entry.next
    if entry != NULL:
        entry.users += 1
        base[0] = entry.base
    pthread_mutex_unlock(&imports_lock)
    return entry != NULL


cdef bint can_unmap(const Import* entry) noexcept nogil:
    """Not while that would block the program's calls until a waiting stream goes on."""
    return entry.users == 0 and not (entry.which == PRIMARY
                                     and cuda_has_waiting_stream(entry.device))


cdef Import* take_expired(double time) noexcept nogil:
    cdef Import** link = &imports
    pthread_mutex_lock(&imports_lock)
    while link[0] != NULL and (not can_unmap(link[0]) or link[0].expiry > time):
        link = &link[0].next
    cdef Import* entry = link[0]
    if entry != NULL:
        link[0] = entry.next
    pthread_mutex_unlock(&imports_lock)
    return entry


cdef void unmap_expired(double time) noexcept nogil:
    cdef SavedContext saved
    pthread_mutex_lock(&unmapping_lock)
    cdef Import* entry = take_expired(time)
    while entry != NULL:
        if cuda_enter_context(entry.device, entry.which, &saved) == 0:
            if entry.allocation.is_virtual:
                chunks_unmap(entry.base, entry.allocation.size)
            else:
                cu().IpcCloseMemHandle(entry.base)
            cuda_leave(&saved)
        free(entry)
        entry = take_expired(time)
    pthread_mutex_unlock(&unmapping_lock)


cdef int map_entry(Import* entry) noexcept nogil:
    cdef SavedContext saved
    cdef int status = cuda_enter_context(entry.device, entry.which, &saved)
    if status < 0:
        return status
    if entry.allocation.is_virtual:
        return cuda_leave_with(&saved, chunks_map(<Gpu*>entry.device, &entry.allocation,
                                                  &entry.base))
    status = cu().IpcOpenMemHandle(&entry.base, entry.allocation.handle,
                                   CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    cuda_leave(&saved)
    if status != 0:
        return fail(EPERM, "CUDA IPC could not open the memory: %s (error %d)",
                    cuda_explain(status), status)
    return 0


cdef int hold_new(Device* device, int which, const Export* allocation, char** base) noexcept nogil:
    global imports
    cdef Import* entry = <Import*>calloc(1, sizeof(Import))
    if entry == NULL:
        return fail_memory()
    entry.allocation, entry.device, entry.which, entry.users = allocation[0], device, which, 1
    if map_entry(entry) < 0:
        # The driver refuses an allocation that has taken the place of one that lingers here.
        unmap_expired(INFINITY)
        if allocation.is_virtual or map_entry(entry) < 0:
            free(entry)
            return -EPERM
    base[0] = entry.base
    pthread_mutex_lock(&imports_lock)
    entry.next, imports = imports, entry
    pthread_mutex_unlock(&imports_lock)
    return 0


cdef int hold_in(Device* device, int which, const Export* allocation, char** base) noexcept nogil:
    pthread_mutex_lock(&mapping_locks[which])
    cdef int result = (0 if hold_existing(device, allocation, base)
                       else hold_new(device, which, allocation, base))
    pthread_mutex_unlock(&mapping_locks[which])
    return result


cdef int context_for(const Device* device, const Export* allocation) noexcept nogil:
    """CUDA IPC lets only one of a device's contexts open the memory of each other process."""
    pthread_mutex_lock(&imports_lock)
    cdef const Import* entry = imports if not allocation.is_virtual else NULL
    while entry != NULL and (entry.device != device or entry.allocation.is_virtual
                             or entry.allocation.process != allocation.process):
        entry = entry.next
    cdef int which = entry.which if entry != NULL else cuda_work_context(device)
    pthread_mutex_unlock(&imports_lock)
    return which


cdef void map_to_linger(void* context, int unused) noexcept nogil:
    cdef Attempt* attempt = <Attempt*>context
    cdef Address memory = Address(attempt.device, NULL, NULL)
    if hold_in(attempt.device, PRIMARY, &attempt.allocation, &memory.at) == 0:
        ipc_close(&memory, True)
    else:
        snprintf(attempt.reason, sizeof(attempt.reason), "%s", last_error())
    if atomic_add(&attempt.references, -1) == 0:
        free(attempt)


cdef int hold_unless_blocked(Device* device, const Export* allocation, char** base) noexcept nogil:
    """In the primary context, which the program may be blocking until this work is done."""
    cdef Attempt* attempt = <Attempt*>calloc(1, sizeof(Attempt))
    cdef double since = now()
    if attempt == NULL:
        return fail_memory()
    attempt.allocation, attempt.device, attempt.references = allocation[0], device, 2
    cdef int result = thread_pool_run(map_to_linger, attempt, 0)
    if result < 0:
        attempt.references = 1
    while atomic_get(&attempt.references) > 1 and now() < since + BLOCKED_AFTER:
        sleep_with_backoff(since)
    if atomic_get(&attempt.references) > 1:
        result = fail(EPERM, "CUDA IPC cannot open the memory while the process that needs it is "
                      "loading a kernel or freeing memory behind an enqueued wait")
    elif result == 0 and not hold_existing(device, allocation, base):
        result = fail(EPERM, "%s", attempt.reason)
    if atomic_add(&attempt.references, -1) == 0:
        free(attempt)
    return result


cdef int import_hold(Device* device, const Export* allocation, char** base) noexcept nogil:
    if hold_existing(device, allocation, base):
        return 0
    cdef int which = context_for(device, allocation)
    if which == PRIMARY and cuda_work_context(device) != PRIMARY:
        return hold_unless_blocked(device, allocation, base)
    return hold_in(device, which, allocation, base)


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
    cdef double expiry = next_expiry()
    while expiry != INFINITY:
        usleep(<unsigned>(max(expiry - now(), RETRY_INTERVAL) * 1e6))
        unmap_expired(now())
        expiry = next_expiry()


cdef public bint ipc_close(const Address* memory, bint linger) noexcept nogil:
    global has_evictor
    cdef bint unused = False
    if not is_cuda(memory.device) or cuda_start() < 0:
        return False
    pthread_mutex_lock(&imports_lock)
    cdef Import* entry = imports
    while entry != NULL and (entry.users == 0 or entry.device != memory.device
                             or <size_t>(memory.at - entry.base) >= entry.allocation.size):
        entry = entry.next
    if entry != NULL:
        entry.users -= 1
        unused = entry.users == 0
        if unused and not has_evictor:
            has_evictor = thread_pool_run(evict_until_none_linger, NULL, 0) == 0
        entry.expiry = now() + LINGER if linger else 0
    pthread_mutex_unlock(&imports_lock)
    return unused


cdef public void ipc_unmap_closed() noexcept nogil:
    unmap_expired(0)


cdef Device* device_identified(const unsigned char* identity) noexcept nogil:
    """Ordinals differ between processes."""
    cdef int ordinal
    for ordinal in range(cuda_start()):
        if memcmp(cuda_device_at(ordinal).identity, identity, DEVICE_IDENTITY) == 0:
            return cuda_device_at(ordinal)
    return NULL


cdef public int ipc_choose_device(const IpcKey* ipc_key, Device** device) noexcept nogil:
    cdef int ordinal, count = cuda_start()
    if count < 0:
        return fail(EPERM, "the process that would open the memory cannot use CUDA IPC: %s",
                    last_error())
    device[0] = device_identified(ipc_key.identity)
    if device[0] != NULL and cuda_is_in_use(device[0]):
        return 0
    for ordinal in range(count):
        if cuda_is_in_use(cuda_device_at(ordinal)):
            device[0] = cuda_device_at(ordinal)
            break
    if device[0] == NULL:
        return fail(EPERM, "the process that would open the memory uses no GPU, and does not see "
                    "the owner's; see CUDA_VISIBLE_DEVICES")
    return 0


cdef public int ipc_open(const IpcKey* ipc_key, Device* device, Address* memory, uint64_t* before,
                         uint64_t* after) noexcept nogil:
    cdef Key key
    memcpy(&key, ipc_key.key, sizeof(key))
    cdef char* base = key.allocation.base
    if not is_cuda(device) or key.offset > key.allocation.size or key.allocation.process == 0:
        return fail(EPERM, "the description of the shared CUDA memory is malformed")
    if not export_is_ours(&key.allocation):
        if import_hold(device, &key.allocation, &base) < 0:
            return -EPERM
    else:
        device = device_identified(ipc_key.identity)
        if device == NULL or not export_is_current(&key.allocation):
            return fail(EPERM, "the shared CUDA memory has been freed")
    memory[0] = Address(device, NULL, base + key.offset)
    before[0], after[0] = key.offset, key.allocation.size - key.offset
    return 0
