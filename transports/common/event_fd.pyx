"""One descriptor to sleep on, for a library's own and a timer.

The timer covers the work that a library does only when polled, such as sending a packet again.
"""
from libc.errno cimport ENODEV, errno
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, itimerspec

from pyx.includes.linux cimport (
    EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, POLLIN, epoll_create1, epoll_ctl,
    epoll_event,
)
from transports.common.host cimport engine, fail_because


cdef extern from "<sys/timerfd.h>" nogil:
    enum:
        TFD_CLOEXEC, TFD_NONBLOCK
    int timerfd_create(int clock, int flags)
    int timerfd_settime(int timer, int flags, const itimerspec* setting, itimerspec* previous)

cdef enum:
    SHORTEST_DELAY = 250000
    LONGEST_DELAY = 32000000


cdef int no_descriptor() noexcept nogil:
    return fail_because(ENODEV, "make a descriptor to sleep on", errno)


cdef int waker_open(Waker* waker) noexcept nogil:
    """waker_close follows, even after a failure."""
    waker.epoll = engine().keep(epoll_create1(EPOLL_CLOEXEC))
    waker.timer = engine().keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))
    if waker.epoll < 0 or waker.timer < 0:
        return no_descriptor()
    return waker_watch(waker, waker.timer)


cdef int waker_watch(Waker* waker, int descriptor) noexcept nogil:
    cdef epoll_event event
    event.events, event.data.u64 = EPOLLIN, 0
    return no_descriptor() if epoll_ctl(waker.epoll, EPOLL_CTL_ADD, descriptor, &event) < 0 else 0


cdef void waker_forget(Waker* waker, int descriptor) noexcept nogil:
    epoll_ctl(waker.epoll, EPOLL_CTL_DEL, descriptor, NULL)


cdef void waker_describe(const Waker* waker, unsigned wake, pollfd* wait) noexcept nogil:
    wait[0] = pollfd(waker.epoll, POLLIN if wake else 0, 0)


cdef void waker_tick(Waker* waker, bint wanted) noexcept nogil:
    """Sets or clears the timer. Each tick that follows a fruitless one comes later."""
    cdef itimerspec setting
    if not (wanted or waker.ticking):
        return
    memset(&setting, 0, sizeof(setting))
    if wanted:
        waker.delay = min(max(waker.delay + waker.delay // 4, SHORTEST_DELAY), LONGEST_DELAY)
        setting.it_value.tv_nsec = waker.delay
    waker.ticking = wanted
    timerfd_settime(waker.timer, 0, &setting, NULL)


cdef void waker_close(Waker* waker) noexcept nogil:
    engine().drop(waker.timer)
    engine().drop(waker.epoll)
