"""Makes poll report an endpoint's events on its epd, which is one end of a socket pair.

We keep no duplicate of the epd, so the kernel counts its holders for us. We raise an event through
the other end. Clearing one needs the epd itself, so it is done at the end of a call.
"""
from libc.errno cimport errno
from posix.fcntl cimport fcntl
from posix.stat cimport S_ISSOCK, fstat, struct_stat
from posix.unistd cimport close

from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport (
    AF_UNIX, F_DUPFD_CLOEXEC, MSG_DONTWAIT, MSG_NOSIGNAL, POLLERR, POLLHUP, POLLIN, POLLOUT,
    SHUT_RDWR, SOCK_CLOEXEC, SOCK_STREAM, SOL_SOCKET, SO_SNDBUF, poll, pollfd, pthread_mutex_lock,
    pthread_mutex_unlock, recv, send, setsockopt, shutdown, socketpair,
)
from pyx.includes.threads cimport futex_wait, futex_wake, now


cdef enum:
    FILLER_BYTES = 2048  # unread, this makes a socket with the smallest send buffer unwritable

cdef char zeros[FILLER_BYTES]


cdef uint64_t socket_inode(int descriptor) noexcept nogil:
    cdef struct_stat status
    return status.st_ino if fstat(descriptor, &status) == 0 and S_ISSOCK(status.st_mode) else 0


cdef bint put_bytes(int source, size_t length) noexcept nogil:
    return send(source, zeros, length, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0


cdef void take_bytes(int target, size_t length) noexcept nogil:
    cdef char sink[FILLER_BYTES]
    recv(target, sink, length, MSG_DONTWAIT)


cdef int readiness_open(Readiness* readiness) noexcept nogil:
    cdef int ends[2]
    cdef int smallest = 1
    if socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0:
        return -errno
    readiness.first_epd, readiness.control = ends[0], ends[1]
    readiness.inode = socket_inode(ends[0])
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest))
    put_bytes(ends[0], FILLER_BYTES)
    return ends[0]


cdef void clear_events(Readiness* readiness, int epd, int events) noexcept nogil:
    if socket_inode(epd) != readiness.inode:  # the number has been closed meanwhile
        return
    if events & POLLIN:
        take_bytes(epd, 1)
    if events & POLLOUT:
        put_bytes(epd, FILLER_BYTES)
    atomic_set(&readiness.shown, readiness.shown & ~events)


cdef void hang_up(Readiness* readiness) noexcept nogil:
    # There may be no later call to clear POLLOUT, so duplicate the epd; its number may be reused.
    cdef int duplicate
    # Closing a duplicate of another file would drop the program's locks on that.
    if readiness.shown & POLLOUT and socket_inode(readiness.first_epd) == readiness.inode:
        duplicate = fcntl(readiness.first_epd, F_DUPFD_CLOEXEC, 0)
        clear_events(readiness, duplicate, POLLOUT)
        close(duplicate)
    # Our end will show POLLHUP too. A byte left unread makes the last close add POLLERR.
    readiness.epd_closed = not put_bytes(readiness.control, 1)
    shutdown(readiness.control, SHUT_RDWR)


cdef void readiness_set(Readiness* readiness, int events) noexcept nogil:
    events |= readiness.events & POLLHUP
    if events == readiness.events:
        return
    pthread_mutex_lock(&readiness.lock)
    atomic_set(&readiness.events, events)
    cdef int raised = events & ~readiness.shown if not readiness.shown & POLLHUP else 0
    if raised & POLLIN:
        put_bytes(readiness.control, 1)
    if raised & POLLOUT:
        take_bytes(readiness.control, FILLER_BYTES)
    if raised & POLLHUP:
        hang_up(readiness)
    atomic_set(&readiness.shown, readiness.shown | raised)
    pthread_mutex_unlock(&readiness.lock)
    if atomic_get(&readiness.sleepers):
        futex_wake(&readiness.events)


cdef inline int stale_events(const Readiness* readiness) noexcept nogil:
    cdef int shown = atomic_get(&readiness.shown)
    return 0 if shown & POLLHUP else shown & ~atomic_get(&readiness.events)


cdef void readiness_clear_stale(Readiness* readiness, int epd) noexcept nogil:
    if stale_events(readiness):
        pthread_mutex_lock(&readiness.lock)
        clear_events(readiness, epd, stale_events(readiness))
        pthread_mutex_unlock(&readiness.lock)


cdef int readiness_wait(Readiness* readiness, int events, double timeout) noexcept nogil:
    cdef double deadline = now() + timeout
    cdef int result = 0, seen
    atomic_add(&readiness.sleepers, 1)
    while result == 0:
        seen = atomic_get(&readiness.events)
        if seen & (events | POLLHUP):
            break
        result = futex_wait(&readiness.events, seen, deadline)
    atomic_add(&readiness.sleepers, -1)
    return result


cdef bint readiness_epd_closed(Readiness* readiness) noexcept nogil:
    cdef pollfd ours = pollfd(readiness.control, 0, 0)
    pthread_mutex_lock(&readiness.lock)
    poll(&ours, 1, 0)
    cdef bint epd_closed = (readiness.epd_closed
                            or ours.revents & (POLLERR if readiness.shown & POLLHUP else POLLHUP))
    pthread_mutex_unlock(&readiness.lock)
    return epd_closed
