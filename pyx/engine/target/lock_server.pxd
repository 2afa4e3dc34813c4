from pyx.engine.core.types cimport Endpoint, Guard, Lock, Tag, Window


cdef extern from *:
    # Seconds between a waiting chain's checks of whether it has been stopped.
    const double STOP_CHECK_INTERVAL "0.2"

# For the triggered chains that run here, with no endpoint locked.
cdef extern void guard_add(Guard* guard) noexcept nogil
cdef extern void guard_remove(Guard* guard) noexcept nogil
cdef extern void guard_await(Guard* guard, int awaited) noexcept nogil
cdef extern int lock_take(Window** windows, int count, const int* stop, Lock** lock) noexcept nogil

# With or without an endpoint locked. `locked_ep` is that endpoint, or NULL.
cdef extern void locks_grant(Endpoint* locked_ep) noexcept nogil
cdef extern void lock_release(Lock* lock, Endpoint* locked_ep) noexcept nogil
cdef extern bint guard_take_notification(Window* window, Guard* guard, Tag** tag) noexcept nogil

# For the peer, with its endpoint locked.
cdef extern int handle_lock(Endpoint* ep) noexcept nogil
cdef extern int handle_unlock(Endpoint* ep) noexcept nogil
cdef extern bint announce_locking(Endpoint* ep, Window* window) noexcept nogil
cdef extern int handle_locking_seen(Endpoint* ep) noexcept nogil
