from pyx.includes.linux cimport pollfd

cdef struct Waker:
    int epoll
    int timer
    long delay  # of the next tick, in nanoseconds
    bint ticking

cdef extern int waker_open(Waker* waker) noexcept nogil
cdef extern int waker_watch(Waker* waker, int descriptor) noexcept nogil
cdef extern void waker_forget(Waker* waker, int descriptor) noexcept nogil
cdef extern void waker_describe(const Waker* waker, unsigned wake, pollfd* wait) noexcept nogil
cdef extern void waker_tick(Waker* waker, bint wanted) noexcept nogil
cdef extern void waker_close(Waker* waker) noexcept nogil


cdef inline void waker_hurry(Waker* waker) noexcept nogil:
    """Something has moved, so the next tick comes soon again."""
    waker.delay = 0
