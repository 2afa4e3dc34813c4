"""Accepts TCP and Unix sockets for a listener, and limits those that have not authenticated."""
from libc.errno cimport ECONNREFUSED, EMFILE, ENFILE, ENOBUFS, ENOMEM, errno

from pyx.base.errors cimport fail, fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.sockets cimport address_text, socket_set_nodelay
from pyx.engine.connection.connection cimport connection_close, connection_new
from pyx.engine.connection.control cimport (
    connection_unwatch, connection_watch, control_state, reserve_release,
)
from pyx.engine.core.types cimport AWAITING_FIRST_BYTE, SECURING, Handshake
from pyx.engine.core.wakeup cimport control_start_probes
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.linux cimport EPOLLIN, SOCK_CLOEXEC, SOCK_NONBLOCK, accept4, getpeername, sockaddr

cdef enum:
    MAX_UNAUTHENTICATED = 1024


cdef bint evict_unauthenticated(size_t allowed, bint only_silent) noexcept nogil:
    """Closes the oldest socket that has not authenticated, if there are more than `allowed`. One
    that has sent nothing goes first."""
    cdef Connection* connection = control_state().connections
    cdef Connection* oldest = NULL
    cdef size_t count = 0
    while connection != NULL:
        if (AWAITING_FIRST_BYTE <= connection.phase <= SECURING and connection.parent != NULL
                and (connection.silence > 0 or not only_silent)):
            count += 1
            if (oldest == NULL or connection.phase == AWAITING_FIRST_BYTE
                    or oldest.phase != AWAITING_FIRST_BYTE):
                oldest = connection
        connection = connection.next
    if count > allowed:
        connection_close(oldest, -fail(ECONNREFUSED, "too many sockets have yet to show the key"))
    return count > allowed


cdef int connection_from_socket(Connection* parent, int socket, Connection** out) noexcept nogil:
    """Starts the listening side's handshake. Takes over the socket."""
    evict_unauthenticated(min(<size_t>descriptor_limit() // 4, <size_t>MAX_UNAUTHENTICATED) - 1,
                          False)
    cdef int result = connection_new(AWAITING_FIRST_BYTE, NULL, out)
    if result < 0:
        descriptor_close(socket)
        return result
    cdef Connection* connection = out[0]
    cdef Handshake* handshake = connection.handshake
    socket_set_nodelay(socket)
    connection.socket, connection.parent = socket, parent
    connection.peer_timeout = parent.peer_timeout
    handshake.peer_length = sizeof(handshake.peer)
    if getpeername(socket, <sockaddr*>&handshake.peer, &handshake.peer_length) < 0:
        result = fail_system("the client has gone")
    result = result or connection_watch(connection, socket, EPOLLIN)
    if result < 0:
        connection_close(connection, 0)
        return result
    address_text(<sockaddr*>&handshake.peer, handshake.peer_length, handshake.peer_address)
    return 0


cdef int accept_from(Connection* parent) noexcept nogil:
    return descriptor_track(accept4(parent.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))


cdef void accept_next_socket(Connection* parent) noexcept nogil:
    """The listening socket is readable."""
    cdef Connection* connection
    cdef int socket = accept_from(parent)
    if (socket < 0 and errno in (EMFILE, ENFILE)
            and (evict_unauthenticated(0, True) or reserve_release())):
        socket = accept_from(parent)
    if socket >= 0:
        connection_from_socket(parent, socket, &connection)
    elif errno in (EMFILE, ENFILE, ENOBUFS, ENOMEM) and not evict_unauthenticated(0, True):
        # The socket stays readable, and would keep this thread spinning.
        connection_unwatch(parent.socket)
        parent.paused = True
        control_start_probes()
