"""The epd: one end of a socket pair, whose other end is worked so that poll tells the truth."""
from libc.errno cimport errno
from posix.fcntl cimport fcntl
from posix.stat cimport fstat, struct_stat
from posix.unistd cimport close

from pyx.atomic cimport atomic_set
from pyx.linux cimport (
    AF_UNIX, F_DUPFD_CLOEXEC, MSG_DONTWAIT, MSG_NOSIGNAL, POLLHUP, POLLIN, POLLOUT, SHUT_RDWR,
    SO_SNDBUF, SOCK_CLOEXEC, SOCK_STREAM, SOL_SOCKET, recv, send, setsockopt, shutdown, socketpair,
)


cdef enum:
    BALLAST = 2048  # unread, this makes a socket with the smallest send buffer unwritable

cdef char zeros[BALLAST]


cdef int readiness_open(Readiness* readiness) noexcept nogil:
    cdef int ends[2]
    cdef int smallest = 1, failure
    if socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0:
        return -errno
    readiness.control = ends[1]
    readiness.shown = fcntl(ends[0], F_DUPFD_CLOEXEC, 0)
    if readiness.shown < 0:
        failure = -errno
        close(ends[0])
        close(ends[1])
        return failure
    setsockopt(readiness.shown, SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest))
    readiness.events = POLLOUT
    readiness_show(readiness, 0)
    return ends[0]


cdef void load(int source, int target, size_t length, bint loaded) noexcept nogil:
    """Leaves `length` unread bytes on their way from one end to the other, or takes them off."""
    cdef char sink[BALLAST]
    if loaded:
        send(source, zeros, length, MSG_DONTWAIT | MSG_NOSIGNAL)
    else:
        recv(target, sink, length, MSG_DONTWAIT)


cdef void readiness_show(Readiness* readiness, int events) noexcept nogil:
    cdef int changed = events ^ readiness.events
    if changed == 0:
        return
    cdef bint hung_up = readiness.events & POLLHUP
    atomic_set(&readiness.events, events | (readiness.events & POLLHUP))
    if hung_up:
        return
    if changed & POLLIN:
        load(readiness.control, readiness.shown, 1, events & POLLIN)
    if changed & POLLOUT:
        load(readiness.shown, readiness.control, BALLAST, not events & POLLOUT)
    if changed & POLLHUP:
        shutdown(readiness.control, SHUT_RDWR)


cdef bint readiness_owns(Readiness* readiness, int epd) noexcept nogil:
    cdef struct_stat ours, theirs
    return (fstat(readiness.shown, &ours) == 0 and fstat(epd, &theirs) == 0
            and ours.st_dev == theirs.st_dev and ours.st_ino == theirs.st_ino)


cdef void readiness_close(Readiness* readiness) noexcept nogil:
    if readiness.control >= 0:
        close(readiness.shown)
        close(readiness.control)
    readiness.shown = readiness.control = -1
