"""A cache of opened IPC handles. Opening is slow, so a mapping may linger after its last use."""
from libc.errno cimport EPERM
from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp
from posix.unistd cimport usleep

from pyx.base.errors cimport fail, fail_memory
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.threads cimport now
from pyx.memory.cuda.api cimport CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, cu, cuda_explain
from pyx.memory.cuda.context cimport SavedContext, cuda_enter, cuda_leave

cdef const double LINGER = 1.0

cdef struct Import:
    Import* next
    Export allocation
    Device* device
    char* base
    int users
    double expiry  # once it has no users

cdef pthread_mutex_t mapping_lock  # held across the driver's slow calls, and taken first
cdef pthread_mutex_t lock
cdef Import* imports
cdef bint has_evictor


cdef bint hold_existing(const Export* allocation, char** base) noexcept nogil:
    pthread_mutex_lock(&lock)
    cdef Import* entry = imports
    while entry != NULL and (entry.allocation.buffer != allocation.buffer
                             or memcmp(&entry.allocation, allocation, sizeof(Export)) != 0):
        entry = entry.next
    if entry != NULL:
        entry.users += 1
        base[0] = entry.base
    pthread_mutex_unlock(&lock)
    return entry != NULL


cdef Import* take_expired(double time) noexcept nogil:
    cdef Import** link = &imports
    pthread_mutex_lock(&lock)
    while link[0] != NULL and (link[0].users > 0 or link[0].expiry > time):
        link = &link[0].next
    cdef Import* entry = link[0]
    if entry != NULL:
        link[0] = entry.next
    pthread_mutex_unlock(&lock)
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
    pthread_mutex_lock(&lock)
    entry.next, imports = imports, entry
    pthread_mutex_unlock(&lock)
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
    pthread_mutex_lock(&lock)
    cdef Import* entry = imports
    while entry != NULL:
        if entry.users == 0:
            soonest = min(soonest, entry.expiry)
        entry = entry.next
    has_evictor = soonest != INFINITY
    pthread_mutex_unlock(&lock)
    return soonest


cdef void evict_until_none_linger(void* context, int index) noexcept nogil:
    cdef double expiry = now() + LINGER
    while expiry != INFINITY:
        usleep(<unsigned>(max(expiry - now(), 0.0) * 1e6) + 1)
        evict(now())
        expiry = next_expiry()


cdef void import_drop(const char* memory, bint linger) noexcept nogil:
    global has_evictor
    cdef bint unused = False
    pthread_mutex_lock(&lock)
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
    pthread_mutex_unlock(&lock)
    if unused and not linger:
        evict(0)
