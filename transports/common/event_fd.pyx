"""The one descriptor that the engine sleeps on: an epoll set of a library's own and a timer.

The timer drives the work that a library does only when it is polled, such as retransmission.
"""
from libc.errno cimport ENODEV, errno
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, itimerspec

from pyx.includes.linux cimport (
    EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, POLLIN, TFD_CLOEXEC, TFD_NONBLOCK,
    epoll_create1, epoll_ctl, epoll_event, timerfd_create, timerfd_settime,
)
from transports.common.host cimport engine, fail_errno

cdef enum:
    MIN_DELAY_NS = 250000
    MAX_DELAY_NS = 32000000


cdef int fail_descriptor() noexcept nogil:
    return fail_errno(ENODEV, "make a descriptor to sleep on", errno)


cdef int event_fd_open(EventFd* event_fd) noexcept nogil:
    """The caller must call event_fd_close, even after a failure."""
    event_fd.epoll = engine().keep(epoll_create1(EPOLL_CLOEXEC))
    event_fd.timer = engine().keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))
    if event_fd.epoll < 0 or event_fd.timer < 0:
        return fail_descriptor()
    return event_fd_add(event_fd, event_fd.timer)


cdef int event_fd_add(EventFd* event_fd, int descriptor) noexcept nogil:
    cdef epoll_event event
    event.events, event.data.u64 = EPOLLIN, 0
    return fail_descriptor() if epoll_ctl(event_fd.epoll, EPOLL_CTL_ADD, descriptor,
                                          &event) < 0 else 0


cdef void event_fd_remove(EventFd* event_fd, int descriptor) noexcept nogil:
    epoll_ctl(event_fd.epoll, EPOLL_CTL_DEL, descriptor, NULL)


cdef void event_fd_to_pollfd(const EventFd* event_fd, unsigned wake, pollfd* wait) noexcept nogil:
    wait[0] = pollfd(event_fd.epoll, POLLIN if wake else 0, 0)


cdef void event_fd_set_timer(EventFd* event_fd, bint wanted) noexcept nogil:
    """Sets or clears the timer. Its delay grows each time, until event_fd_reset_backoff."""
    cdef itimerspec setting
    memset(&setting, 0, sizeof(setting))
    if wanted:
        event_fd.delay = min(max(event_fd.delay + event_fd.delay // 4, MIN_DELAY_NS), MAX_DELAY_NS)
        setting.it_value.tv_nsec = event_fd.delay
    timerfd_settime(event_fd.timer, 0, &setting, NULL)


cdef void event_fd_close(EventFd* event_fd) noexcept nogil:
    engine().drop(event_fd.timer)
    engine().drop(event_fd.epoll)
