"""Reads handshake messages inside TLS, and passes each to the client's or the listener's side.

Each side starts with a hello. The client then proposes one transport at a time, until the listener
offers one and its link comes up. A transport that runs on this same socket is admitted at once.
"""
from libc.errno cimport EAGAIN, EMFILE, EPROTO
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, strchr, strcpy

from pyx.base.errors cimport fail, last_error
from pyx.base.settings.transports cimport TRANSPORT_NAME
from pyx.base.tls cimport tls_read
from pyx.engine.connection.control cimport connection_watch, dispatcher_notify
from pyx.engine.connection.hello cimport hello_handle, hello_send
from pyx.engine.connection.link_setup cimport link_setup_unwatch, needs_tls_link
from pyx.engine.connection.message cimport message_send
from pyx.engine.connection.negotiate_client cimport (
    client_handle_message, client_handle_reason, client_propose_next, client_skip_transport,
)
from pyx.engine.connection.negotiate_listener cimport (
    listener_admit, listener_decline, listener_handle_message, listener_send_reason,
)
from pyx.engine.connection.params cimport params_of
from pyx.engine.connection.reserve cimport reserve_restore
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    HANDSHAKE_ASK, HANDSHAKE_HELLO, HANDSHAKE_LINKED, HANDSHAKE_REFUSE, MAX_CHOICES, MAX_REFUSALS,
    PROTOCOL_VERSION, HandshakeMessage,
)
from pyx.engine.core.types cimport FOR_REASON, Handshake
from pyx.engine.link.tls_link cimport tls_link_wrap
from pyx.engine.progress.thread cimport progress_thread_prepare
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport pollfd


cdef int negotiate_start(Connection* connection) noexcept nogil:
    """Sends this side's first message."""
    cdef Handshake* handshake = connection.handshake
    if handshake.purpose == FOR_REASON:
        memcpy(handshake.tokens[0], &handshake.owner.ticket, sizeof(uint64_t))
        return message_send(connection, HANDSHAKE_ASK, "")
    # The daemon's hello also holds for its worker, so a redirected client proposes at once.
    return hello_send(connection) or (client_propose_next(connection) if handshake.redirected
                                      else 0)


cdef int establish(Connection* connection) noexcept nogil:
    """Lets the transport bring its link up. Returns -EAGAIN while that is under way."""
    cdef Handshake* handshake = connection.handshake
    cdef bint listening = connection.parent != NULL
    cdef pollfd wait = pollfd(-1, 0, 0)
    link_setup_unwatch(handshake)
    cdef int result = ((listening and (reserve_restore()
                                       or progress_thread_prepare(params_of(connection).settings)))
                       or handshake.transport.establish(handshake.link, &wait))
    if result == 0 and needs_tls_link(handshake):
        result = (tls_link_wrap(handshake, listening)
                  or handshake.transport.establish(handshake.link, &wait))
    if result == 0 and not listening:
        return message_send(connection, HANDSHAKE_LINKED, "")
    if result == 0 and handshake.client_linked:
        return listener_admit(connection)
    if result < 0 and result != -EAGAIN:
        return (listener_decline(connection, result) if listening
                else client_skip_transport(connection, -result, last_error()))
    handshake.linking, handshake.link_descriptor = True, wait.fd
    return (connection_watch(connection, wait.fd, wait.events) if wait.fd >= 0 else 0) or -EAGAIN


cdef bint is_well_formed(const HandshakeMessage* message) noexcept nogil:
    # With a slash, a name would be a file for us to load.
    return (message.body_length <= sizeof(message.body) and message.text[MAX_REFUSALS - 1] == 0
            and message.transport[TRANSPORT_NAME - 1] == 0 and message.choices[MAX_CHOICES - 1] == 0
            and message.workspace[SKIFF_MAX_WORKSPACE - 1] == 0
            and strchr(message.transport, ord("/")) == NULL
            and strchr(message.choices, ord("/")) == NULL)


cdef int handle_first(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if message.kind == HANDSHAKE_ASK and connection.parent != NULL:
        return listener_send_reason(connection, message)
    if message.kind != HANDSHAKE_HELLO:
        return protocol_error("a handshake out of order")
    handshake.got_hello = True
    cdef int result = hello_handle(connection, message)
    if result < 0:
        return result
    if connection.parent == NULL:
        return (0 if handshake.theirs.is_dispatcher or handshake.redirected
                else client_propose_next(connection))
    if not connection.parent.role.is_dispatcher:
        return 0
    if reserve_restore() < 0:
        result = fail(EMFILE, "%s", last_error())
        message_send(connection, HANDSHAKE_REFUSE, last_error())
        return result
    strcpy(handshake.workspace, message.workspace)
    dispatcher_notify(connection)
    return 0


cdef int negotiate(Connection* connection) noexcept nogil:
    """Reads and handles one message. Returns -EAGAIN when there is nothing to do."""
    cdef Handshake* handshake = connection.handshake
    cdef HandshakeMessage* message = &handshake.inbox
    cdef int count = tls_read(handshake.tls, <char*>message + handshake.received,
                              sizeof(HandshakeMessage) - handshake.received)
    if count < 0:
        return establish(connection) if count == -EAGAIN and handshake.linking else count
    handshake.received = (handshake.received + count) % sizeof(HandshakeMessage)
    if handshake.received > 0:
        return 0
    if message.version != PROTOCOL_VERSION:
        return fail(EPROTO, "it speaks version %u of the protocol and we speak %d; run the same "
                    "release of Skiff on both sides", message.version, PROTOCOL_VERSION)
    if not is_well_formed(message):
        return protocol_error("a malformed handshake")
    connection.silence = 0
    if handshake.purpose == FOR_REASON:
        return client_handle_reason(connection, message)
    if not handshake.got_hello:
        return handle_first(connection, message)
    if connection.parent != NULL:
        return listener_handle_message(connection, message)
    return client_handle_message(connection, message)
