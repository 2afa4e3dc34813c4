"""The epd: one end of a socket pair, whose other end is worked so that poll tells the truth.

We keep no duplicate of it, so the kernel counts its holders for us. An event can be raised from the
other end, but lowering one takes the epd, and waits for the end of the call that made it untrue.
"""
from libc.errno cimport errno
from libc.stdint cimport uint64_t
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
    BALLAST = 2048  # unread, this makes a socket with the smallest send buffer unwritable

cdef char zeros[BALLAST]


cdef uint64_t socket_inode(int descriptor) noexcept nogil:
    cdef struct_stat status
    return status.st_ino if fstat(descriptor, &status) == 0 and S_ISSOCK(status.st_mode) else 0


cdef bint load(int source, size_t length) noexcept nogil:
    return send(source, zeros, length, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0


cdef void unload(int target, size_t length) noexcept nogil:
    cdef char sink[BALLAST]
    recv(target, sink, length, MSG_DONTWAIT)


cdef int readiness_open(Readiness* readiness) noexcept nogil:
    cdef int ends[2]
    cdef int smallest = 1
    if socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0:
        return -errno
    readiness.first_number, readiness.control = ends[0], ends[1]
    readiness.inode = socket_inode(ends[0])
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest))
    load(ends[0], BALLAST)
    return ends[0]


cdef void lower(Readiness* readiness, int epd, int events) noexcept nogil:
    if socket_inode(epd) != readiness.inode:  # the number has been closed meanwhile
        return
    if events & POLLIN:
        unload(epd, 1)
    if events & POLLOUT:
        load(epd, BALLAST)
    atomic_set(&readiness.shown, readiness.shown & ~events)


cdef void hang_up(Readiness* readiness) noexcept nogil:
    # No call need follow, so the epd is borrowed. Its number alone could pass to another file.
    cdef int borrowed
    # Closing a duplicate of another file would drop the program's locks on that.
    if readiness.shown & POLLOUT and socket_inode(readiness.first_number) == readiness.inode:
        borrowed = fcntl(readiness.first_number, F_DUPFD_CLOEXEC, 0)
        lower(readiness, borrowed, POLLOUT)
        close(borrowed)
    # Our end will show POLLHUP too. A byte left unread makes the last close add POLLERR.
    readiness.abandoned = not load(readiness.control, 1)
    shutdown(readiness.control, SHUT_RDWR)


cdef void readiness_show(Readiness* readiness, int events) noexcept nogil:
    events |= readiness.events & POLLHUP
    if events == readiness.events:
        return
    pthread_mutex_lock(&readiness.lock)
    atomic_set(&readiness.events, events)
    cdef int raised = events & ~readiness.shown if not readiness.shown & POLLHUP else 0
    if raised & POLLIN:
        load(readiness.control, 1)
    if raised & POLLOUT:
        unload(readiness.control, BALLAST)
    if raised & POLLHUP:
        hang_up(readiness)
    atomic_set(&readiness.shown, readiness.shown | raised)
    pthread_mutex_unlock(&readiness.lock)
    if atomic_get(&readiness.sleepers):
        futex_wake(&readiness.events)


cdef inline int untrue(const Readiness* readiness) noexcept nogil:
    cdef int shown = atomic_get(&readiness.shown)
    return 0 if shown & POLLHUP else shown & ~atomic_get(&readiness.events)


cdef void readiness_settle(Readiness* readiness, int epd) noexcept nogil:
    if untrue(readiness):
        pthread_mutex_lock(&readiness.lock)
        lower(readiness, epd, untrue(readiness))
        pthread_mutex_unlock(&readiness.lock)


cdef int readiness_await(Readiness* readiness, int events, double timeout) noexcept nogil:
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


cdef bint readiness_is_abandoned(Readiness* readiness) noexcept nogil:
    cdef pollfd ours = pollfd(readiness.control, 0, 0)
    pthread_mutex_lock(&readiness.lock)
    poll(&ours, 1, 0)
    cdef bint abandoned = readiness.abandoned or ours.revents & (
        POLLERR if readiness.shown & POLLHUP else POLLHUP)
    pthread_mutex_unlock(&readiness.lock)
    return abandoned
