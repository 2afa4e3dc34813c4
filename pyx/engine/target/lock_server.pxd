from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Window

# One chain's claim on a window that it waits on and then uses.
cdef struct Guard:
    Guard* next
    Window* window  # referenced
    int awaited  # notifications before its next use of the window; 0 while it is using it

# With no endpoint locked.
cdef extern void guard_add(Guard* guard) noexcept nogil
cdef extern void guard_remove(Guard* guard) noexcept nogil
cdef extern void guard_await(Guard* guard, int awaited) noexcept nogil
cdef extern void locks_grant() noexcept nogil
# For a chain of ours. ECANCELED means that it was stopped first.
cdef extern int lock_take(Window** windows, int count, const int* stop, void** lock) noexcept nogil
cdef extern void lock_release(void* lock) noexcept nogil

# Takes a notification for the chain whose guard this is, if there is one to take.
cdef extern bint guarded_take(Window* window, Guard* guard) noexcept nogil

# With the endpoint locked.
cdef extern int take_lock(Endpoint* ep) noexcept nogil
cdef extern int take_unlock(Endpoint* ep) noexcept nogil

cdef extern void locks_after_fork() noexcept nogil
