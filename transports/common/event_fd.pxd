from pyx.includes.linux cimport pollfd

cdef struct EventFd:
    int epoll
    int timer
    long delay  # of the timer, in nanoseconds

cdef extern int event_fd_open(EventFd* event_fd) noexcept nogil
cdef extern int event_fd_add(EventFd* event_fd, int descriptor) noexcept nogil
cdef extern void event_fd_remove(EventFd* event_fd, int descriptor) noexcept nogil
cdef extern void event_fd_to_pollfd(const EventFd* event_fd, unsigned wake,
                                    pollfd* wait) noexcept nogil
cdef extern void event_fd_set_timer(EventFd* event_fd, bint wanted) noexcept nogil
cdef extern void event_fd_close(EventFd* event_fd) noexcept nogil


cdef inline void event_fd_reset_backoff(EventFd* event_fd) noexcept nogil:
    """Call it after any progress, so that the timer's next delay is short."""
    event_fd.delay = 0
