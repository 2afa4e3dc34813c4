# The engine's locks, and the rules for them.
#
# The control lock guards every Connection and Handshake, the pointers to them in endpoints and
# listeners, the plug-ins, and the pool of progress threads. A listener's lock guards the rest of
# the Listener, and its endpoints' places in its list. An endpoint's lock guards the rest of that
# Endpoint. The exceptions are fields whose comments say "atomic" or name another lock, and rule 6.
#
# 1. Take them in this order: control, one listener, one endpoint, and then any module's own mutex.
#    A thread never holds two listeners or two endpoints.
# 2. A function that takes an Endpoint expects it locked, unless it locks it or says otherwise.
# 3. Hold an endpoint's lock for a few MiB of work at most. blocking.pyx says who may wait with it.
# 4. A thread that polls uses endpoint_try_lock, and so yields to one that waits for the lock.
# 5. A caller that has changed an endpoint calls release_progress before it unlocks for the last
#    time, so that some thread goes on making progress.
# 6. Pool threads work without the endpoint's lock: the blocking thread on the request that it is
#    serving, between blocking_begin and blocking_end, and a stripe's thread on its Striping.
from pyx.engine.core.types cimport Endpoint, Listener
from pyx.includes.debug cimport IS_DEBUG_BUILD, check


cdef extern from * nogil:
    """
    typedef struct { const void *control, *listener, *endpoint; } ThreadLocks;
    extern __thread ThreadLocks thread_locks;
    """
    # What this thread holds. Only a debug build keeps it.
    ctypedef struct ThreadLocks:
        const void* control
        const void* listener
        const void* endpoint
    ThreadLocks thread_locks

# A debug build asserts the order of rule 1.
cdef extern void control_lock() noexcept nogil
cdef extern void control_unlock() noexcept nogil
cdef extern void listener_lock(Listener* listener) noexcept nogil
cdef extern void listener_unlock(Listener* listener) noexcept nogil
cdef extern void endpoint_lock(Endpoint* ep) noexcept nogil

# Also wakes the wait queue if the endpoint has changed. Watchers run with the lock still held.
cdef extern void endpoint_unlock(Endpoint* ep) noexcept nogil

# Checks a handle from the program, and locks it if it returns 0.
cdef extern int endpoint_enter(Endpoint* ep) noexcept nogil

# These return whether they got the lock. The first waits 1 ms for it, and the second not at all.
cdef extern bint endpoint_lock_timed(Endpoint* ep) noexcept nogil
cdef extern bint endpoint_try_lock(Endpoint* ep) noexcept nogil

# Clears `thread_locks`. A signal handler may call exit while its thread holds a lock.
cdef extern void locks_forget() noexcept nogil


cdef inline void note_locked(const void** slot, const void* owner) noexcept nogil:
    if IS_DEBUG_BUILD:
        slot[0] = owner


cdef inline void check_locked(const Endpoint* ep) noexcept nogil:
    check(thread_locks.endpoint == ep)


cdef inline void check_listener_locked(const Listener* listener) noexcept nogil:
    check(thread_locks.listener == listener)


cdef inline void check_control_locked() noexcept nogil:
    check(thread_locks.control != NULL)
