"""Connects a client's socket to one of the listener's addresses."""
from libc.errno cimport EAGAIN, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, EMFILE, ENFILE, ENOMEM
from libc.string cimport memcpy, strerror

from pyx.engine.address cimport socket_dial
from pyx.engine.connection cimport Handshake
from pyx.engine.control cimport connection_unwatch, connection_watch
from pyx.engine.dialling cimport Dialling
from pyx.engine.errors cimport fail
from pyx.engine.fork cimport descriptor_drop
from pyx.linux cimport EPOLLIN, EPOLLOUT, SO_ERROR, SOL_SOCKET, freeaddrinfo, getsockopt, socklen_t


cdef int dial_next(Connection* connection, int error) noexcept nogil:
    """Tries the host's next address. `error` is why the last one failed."""
    cdef Handshake* handshake = connection.handshake
    cdef Dialling* dialling = &handshake.dialling
    cdef int socket
    while dialling.next_address != NULL:
        address, dialling.next_address = dialling.next_address, dialling.next_address.ai_next
        socket = socket_dial(address)
        if socket >= 0:
            connection.socket = socket
            handshake.peer_length = address.ai_addrlen
            memcpy(&handshake.peer, address.ai_addr, address.ai_addrlen)
            return connection_watch(connection, socket, EPOLLOUT)
        error = -socket
    if error == ECONNREFUSED or error == ECONNRESET:
        return fail(ECONNREFUSED, "nothing is listening there")
    return fail(error if error in (EMFILE, ENFILE, ENOMEM) else EHOSTUNREACH, "%s", strerror(error))


cdef int dial_start(Connection* connection) noexcept nogil:
    connection.handshake.dialling.next_address = connection.handshake.dialling.addresses
    return dial_next(connection, 0)


cdef int dial_advance(Connection* connection) noexcept nogil:
    cdef int error = 0
    cdef socklen_t length = sizeof(error)
    getsockopt(connection.socket, SOL_SOCKET, SO_ERROR, &error, &length)
    connection_unwatch(connection.socket)
    if error == 0:
        return connection_watch(connection, connection.socket, EPOLLIN)
    descriptor_drop(connection.socket)
    connection.socket = -1
    return dial_next(connection, error) or -EAGAIN


cdef void dial_free(Connection* connection) noexcept nogil:
    if connection.handshake.dialling.addresses != NULL:
        freeaddrinfo(connection.handshake.dialling.addresses)
