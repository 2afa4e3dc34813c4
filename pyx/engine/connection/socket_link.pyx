"""Turns a handshake's own socket into a link, for a transport that has `wrap_socket`."""
from libc.errno cimport ENOMEM
from posix.fcntl cimport fcntl

from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_track
from pyx.engine.connection.control cimport control_limit_tick
from pyx.engine.connection.keepalive cimport keepalive_configure
from pyx.engine.connection.link_setup cimport link_setup_of
from pyx.engine.connection.stripe_setup cimport stripes_plan
from pyx.engine.link.mux cimport mux_new, mux_transport
from pyx.engine.link.tls_link cimport tls_link_wrap_session
from pyx.includes.linux cimport EPOLLIN, F_DUPFD_CLOEXEC
from pyx.includes.transport_api cimport skiff_link_setup


cdef int socket_link_open(Connection* connection) noexcept nogil:
    """The link gets a descriptor of its own, since either may close first."""
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = link_setup_of(connection)
    cdef int socket = descriptor_track(fcntl(connection.socket, F_DUPFD_CLOEXEC, 0))
    if socket < 0:
        return fail_system("there is no descriptor for its link")
    return handshake.transport.wrap_socket(&setup, socket, &handshake.link)


cdef int socket_link_encrypt(Handshake* handshake) noexcept nogil:
    return tls_link_wrap_session(handshake) if handshake.encrypted else 0


cdef int socket_link_start(Connection* connection, const unsigned char* token) noexcept nogil:
    """After the handshake's last message. Control bytes then travel in the link's records."""
    cdef Handshake* handshake = connection.handshake
    cdef int result = stripes_plan(connection, token) or socket_link_encrypt(handshake)
    if result < 0:
        return result
    connection.mux = mux_new(handshake.transport, handshake.link)
    if connection.mux == NULL:
        return -ENOMEM
    handshake.transport, handshake.link = mux_transport(connection.mux), connection.mux
    connection.heartbeat.peer_timeout = handshake.theirs.peer_timeout
    connection.heartbeat.events = EPOLLIN
    control_limit_tick(connection)
    keepalive_configure(connection, True)
    return 0
