"""Connects a client's socket to whichever of the listener's addresses answers first.

As in RFC 8305, the next attempt starts when one fails, or has had no answer for a moment.
"""
from libc.errno cimport (
    EACCES, EAGAIN, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, EMFILE, ENFILE, ENOENT, ENOMEM,
)
from libc.stdlib cimport free
from libc.string cimport memcmp, memset, strerror
from posix.time cimport CLOCK_MONOTONIC, itimerspec

from pyx.base.errors cimport fail, fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.resolve cimport Attempt, ConnectAttempts
from pyx.base.sockets cimport socket_connect
from pyx.engine.connection.control cimport connection_unwatch, connection_watch
from pyx.engine.core.types cimport Handshake
from pyx.includes.linux cimport (
    AF_UNIX, EPOLLIN, EPOLLOUT, POLLIN, POLLOUT, SOL_SOCKET, SO_ERROR, TFD_CLOEXEC, getsockname,
    getsockopt, poll, pollfd, sockaddr, sockaddr_storage, socklen_t, timerfd_create,
    timerfd_settime,
)

cdef const long ATTEMPT_DELAY = 250_000_000  # nanoseconds


cdef void close_watched(int* descriptor) noexcept nogil:
    connection_unwatch(descriptor[0])
    descriptor_close(descriptor[0])
    descriptor[0] = -1


cdef bint is_ready(int descriptor, short events) noexcept nogil:
    cdef pollfd asked = pollfd(descriptor, events, 0)
    return descriptor >= 0 and poll(&asked, 1, 0) > 0


cdef int error_rank(int error) noexcept nogil:
    """Ranks the errors to report. A refusal says more than a missing route, and a local limit may
    have hidden both."""
    if error in (EMFILE, ENFILE, ENOMEM):
        return 2
    return error in (ECONNREFUSED, ECONNRESET)


cdef void note_failure(ConnectAttempts* dialling, int error) noexcept nogil:
    if error_rank(error) >= error_rank(dialling.error):
        dialling.error = error


cdef int fail_all(const ConnectAttempts* dialling) noexcept nogil:
    cdef int error = dialling.error
    if dialling.attempts[0].address.ss_family == AF_UNIX:
        if error == ENOENT:
            return fail(ECONNREFUSED, "there is no socket at that path")
        if error == EAGAIN:
            return fail(ECONNREFUSED, "the listener's backlog is full")
        if error == EACCES:
            return fail(EHOSTUNREACH, "this user may not enter its folder, or write to the socket")
    if error in (ECONNREFUSED, ECONNRESET):
        return fail(ECONNREFUSED, "nothing is listening there")
    return fail(error if error in (EMFILE, ENFILE, ENOMEM) else EHOSTUNREACH, "%s", strerror(error))


cdef int schedule_next(Connection* connection) noexcept nogil:
    """Sets the timer for the next attempt."""
    cdef ConnectAttempts* dialling = &connection.handshake.dialling
    cdef itimerspec delay
    close_watched(&dialling.timer)
    if dialling.started == dialling.count:
        return 0
    memset(&delay, 0, sizeof(delay))
    delay.it_value.tv_nsec = ATTEMPT_DELAY
    dialling.timer = descriptor_track(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))
    if dialling.timer < 0 or timerfd_settime(dialling.timer, 0, &delay, NULL) < 0:
        return fail_system("cannot make a timer")
    return connection_watch(connection, dialling.timer, EPOLLIN)


cdef int dial_start(Connection* connection) noexcept nogil:
    """Starts the next attempt. It fails if none is left, and none is under way."""
    cdef ConnectAttempts* dialling = &connection.handshake.dialling
    cdef Attempt* attempt
    cdef int socket
    cdef size_t at
    while dialling.started < dialling.count:
        attempt = &dialling.attempts[dialling.started]
        dialling.started += 1
        socket = socket_connect(<sockaddr*>&attempt.address, attempt.length)
        if socket >= 0:
            attempt.socket, connection.silence = socket, 0  # each has all of peer_timeout
            return connection_watch(connection, socket, EPOLLOUT) or schedule_next(connection)
        note_failure(dialling, -socket)
    close_watched(&dialling.timer)
    for at in range(dialling.count):
        if dialling.attempts[at].socket >= 0:
            return 0
    return fail_all(dialling)


cdef int connect_error(const Attempt* attempt) noexcept nogil:
    """Returns 0 or a positive errno value."""
    cdef int error = 0
    cdef sockaddr_storage local
    cdef socklen_t length = sizeof(error)
    getsockopt(attempt.socket, SOL_SOCKET, SO_ERROR, &error, &length)
    length = sizeof(local)
    # With no listener, a socket whose ephemeral port is the one that it dials connects to itself.
    if (error == 0 and getsockname(attempt.socket, <sockaddr*>&local, &length) == 0
            and length == attempt.length and memcmp(&local, &attempt.address, length) == 0):
        return ECONNREFUSED
    return error


cdef int use_attempt(Connection* connection, Attempt* attempt) noexcept nogil:
    """Keeps this attempt's socket, and closes the others."""
    cdef Handshake* handshake = connection.handshake
    connection_unwatch(attempt.socket)
    connection.socket, attempt.socket = attempt.socket, -1
    handshake.peer, handshake.peer_length = attempt.address, attempt.length
    dial_free(connection)
    return connection_watch(connection, connection.socket, EPOLLIN)


cdef int dial_advance(Connection* connection) noexcept nogil:
    """Returns 0 once the connection has its socket and the peer's address, or else -EAGAIN."""
    cdef ConnectAttempts* dialling = &connection.handshake.dialling
    cdef bint next_is_due = is_ready(dialling.timer, POLLIN)
    cdef Attempt* attempt
    cdef int error
    cdef size_t at
    for at in range(dialling.started):
        attempt = &dialling.attempts[at]
        if is_ready(attempt.socket, POLLOUT):
            error = connect_error(attempt)
            if error == 0:
                return use_attempt(connection, attempt)
            note_failure(dialling, error)
            close_watched(&attempt.socket)
            next_is_due = True
    return (dial_start(connection) if next_is_due else 0) or -EAGAIN


cdef void dial_free(Connection* connection) noexcept nogil:
    cdef ConnectAttempts* dialling = &connection.handshake.dialling
    cdef size_t at
    if dialling.attempts == NULL:
        return
    for at in range(dialling.started):
        close_watched(&dialling.attempts[at].socket)
    close_watched(&dialling.timer)
    free(dialling.attempts)
    memset(dialling, 0, sizeof(ConnectAttempts))
