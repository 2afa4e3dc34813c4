from pyx.engine.core.types cimport Endpoint, Guard, Lock, Window

# With no endpoint locked.
cdef extern void guard_add(Guard* guard) noexcept nogil
cdef extern void guard_remove(Guard* guard) noexcept nogil
cdef extern void guard_await(Guard* guard, int awaited) noexcept nogil
cdef extern void locks_grant() noexcept nogil
# For a chain of ours. ECANCELED means that it was stopped first.
cdef extern int lock_take(Window** windows, int count, const int* stop, Lock** lock) noexcept nogil
cdef extern void lock_release(Lock* lock) noexcept nogil

# Takes a notification for the chain whose guard this is, if there is one to take.
cdef extern bint guarded_take(Window* window, Guard* guard) noexcept nogil

# With the endpoint locked.
cdef extern int handle_lock(Endpoint* ep) noexcept nogil
cdef extern int handle_unlock(Endpoint* ep) noexcept nogil
cdef extern bint tell_of_locking(Endpoint* ep, Window* window) noexcept nogil
cdef extern int handle_locking_seen(Endpoint* ep) noexcept nogil
