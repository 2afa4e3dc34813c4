# The rules for locking.
#
# The control lock guards every Connection and Handshake, the plug-ins, and the pool of progress
# threads. A listener's lock guards the Listener, and its endpoints' places in its list. An
# endpoint's lock guards the rest of that Endpoint, but for the fields that are marked atomic.
#
# 1. Take them in this order: control, one listener, one endpoint, and then any module's own mutex.
#    A thread never holds two listeners or two endpoints.
# 2. A function that takes an Endpoint expects it locked, unless it locks it or says otherwise.
# 3. Hold an endpoint's lock for a few MiB of work at most. blocking.pyx says who may wait with it.
# 4. A thread that polls uses endpoint_try_lock, and so stands back for one that waits for the lock.
# 5. A caller that has changed an endpoint calls settle before it unlocks for the last time.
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

cdef extern void control_lock() noexcept nogil
cdef extern void endpoint_lock(Endpoint* ep) noexcept nogil
cdef extern void endpoint_unlock(Endpoint* ep) noexcept nogil
cdef extern void listener_lock(Listener* listener) noexcept nogil
cdef extern void listener_unlock(Listener* listener) noexcept nogil
cdef extern int endpoint_enter(Endpoint* ep) noexcept nogil
cdef extern void control_unlock() noexcept nogil
cdef extern void locks_forget() noexcept nogil
cdef extern bint endpoint_lock_soon(Endpoint* ep) noexcept nogil
cdef extern bint endpoint_try_lock(Endpoint* ep) noexcept nogil


cdef inline void note_locked(const void** slot, const void* owner) noexcept nogil:
    if IS_DEBUG_BUILD:
        slot[0] = owner


cdef inline void check_locked(const Endpoint* ep) noexcept nogil:
    check(thread_locks.endpoint == ep)


cdef inline void check_listener_locked(const Listener* listener) noexcept nogil:
    check(thread_locks.listener == listener)


cdef inline void check_control_locked() noexcept nogil:
    check(thread_locks.control != NULL)
