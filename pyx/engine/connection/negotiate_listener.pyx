"""The listener's side of negotiation: offers or declines each transport, and admits the client."""
from libc.errno cimport EAGAIN, ECONNREFUSED, EMFILE, ENFILE, ENOMEM
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strcpy

from pyx.base.errors cimport fail, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.log cimport LOG_WARNING, log_write
from pyx.base.tls cimport tls_write
from pyx.engine.connection.accept_queue cimport accept_queue_has_space, listener_attach
from pyx.engine.connection.choice cimport choice_find
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.control cimport connection_send_byte
from pyx.engine.connection.disconnect_reason cimport reason_lookup
from pyx.engine.connection.handshake cimport handshake_finish
from pyx.engine.connection.keepalive cimport connection_accept
from pyx.engine.connection.lifecycle cimport endpoint_new
from pyx.engine.connection.link_setup cimport (
    link_setup_drop, link_setup_finish, link_setup_of, link_setup_probe,
)
from pyx.engine.connection.message cimport message_init, message_send, our_choices
from pyx.engine.connection.params cimport params_of
from pyx.engine.connection.reserve cimport reserve_restore
from pyx.engine.connection.tokens cimport tokens_enable, tokens_generate
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    CONTROL_REFUSE, HANDSHAKE_ADMIT, HANDSHAKE_DECLINE, HANDSHAKE_JOIN, HANDSHAKE_LINKED,
    HANDSHAKE_OFFER, HANDSHAKE_PROPOSE, HANDSHAKE_REFUSE,
)
from pyx.engine.core.references cimport endpoint_hold, listener_hold
from pyx.engine.core.types cimport Endpoint, Handshake, Listener
from pyx.engine.progress.thread cimport progress_thread_prepare
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.transport_api cimport skiff_link_setup


cdef int listener_decline(Connection* connection, int result) noexcept nogil:
    """The message's body is the errno value of the limit that we have reached, or 0."""
    cdef int code = -result if result in (-EMFILE, -ENFILE) else shortage()
    cdef HandshakeMessage message
    if code:
        fail(code, "%s", last_error())  # which adds the remedy
        log_write(params_of(connection).settings, LOG_WARNING, "%s cannot have %s: %s",
                  connection.handshake.peer_address, connection.handshake.transport_name,
                  last_error())
    message_init(connection, &message, HANDSHAKE_DECLINE)
    snprintf(message.text, sizeof(message.text), "at the listener, %s", last_error())
    message.body_length = sizeof(code)
    memcpy(message.body, &code, sizeof(code))
    link_setup_drop(connection.handshake)
    return tls_write(connection.handshake.tls, &message, sizeof(message))


cdef int listener_admit(Connection* connection) noexcept nogil:
    """Both ends of the link are up. Makes the endpoint, and queues it at the listener."""
    cdef Listener* listener = connection.parent.listener
    cdef int result = (message_send(connection, HANDSHAKE_ADMIT, "")
                       or link_setup_finish(connection, connection.handshake.tokens[0]))
    if result < 0:
        return result
    if not accept_queue_has_space(listener):
        connection_send_byte(connection, CONTROL_REFUSE)
        return fail(ECONNREFUSED, "the listener's backlog is full")
    cdef Endpoint* ep = endpoint_new(params_of(connection).settings)
    if ep == NULL:
        return -ENOMEM
    ep.conn.connection, connection.endpoint = connection, endpoint_hold(ep)
    ep.conn.listener = listener_hold(listener)
    strcpy(ep.conn.peer_address, connection.handshake.peer_address)
    handshake_finish(connection)
    listener_attach(listener, ep)
    if not listener.deferred:
        connection_accept(connection)
    return 0


cdef int make_offer(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = link_setup_of(connection)
    cdef HandshakeMessage offer
    cdef char entry[PATH_MAX]
    cdef int length = (choice_find(our_choices(connection), handshake.transport_name, entry)
                       or tokens_generate(connection) or link_setup_probe(connection, entry))
    if length == 0 and handshake.transport.wrap_socket != NULL:
        length = progress_thread_prepare(params_of(connection).settings)
        return listener_decline(connection, length) if length < 0 else listener_admit(connection)
    message_init(connection, &offer, HANDSHAKE_OFFER)
    length = length or handshake.transport.offer(&setup, offer.body, &handshake.link)
    if length < 0:
        return listener_decline(connection, length)
    tokens_enable(handshake)
    offer.body_length = length
    return tls_write(handshake.tls, &offer, sizeof(offer))


cdef int handle_join_or_linked(Connection* connection,
                               const HandshakeMessage* message) noexcept nogil:
    """Handles the client's join and linked messages."""
    cdef Handshake* handshake = connection.handshake
    if handshake.linking != (message.kind == HANDSHAKE_LINKED):
        return protocol_error("a handshake out of order")
    handshake.linking, handshake.client_linked = True, message.kind == HANDSHAKE_LINKED
    if message.kind != HANDSHAKE_JOIN or handshake.transport.join == NULL:
        return 0
    cdef int result = handshake.transport.join(handshake.link, message.body, message.body_length)
    return listener_decline(connection, result) if result < 0 else 0


cdef int listener_handle_message(Connection* connection,
                                 const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if message.kind == HANDSHAKE_JOIN or message.kind == HANDSHAKE_LINKED:
        return handle_join_or_linked(connection, message) if handshake.link != NULL else 0
    if message.kind != HANDSHAKE_PROPOSE or handshake.request_id:
        return protocol_error("a handshake out of order")
    link_setup_drop(handshake)
    strcpy(handshake.transport_name, message.transport)
    strcpy(handshake.refused, message.text)
    return make_offer(connection) if reserve_restore() == 0 else listener_decline(connection,
                                                                                  -EMFILE)


cdef int listener_send_reason(Connection* connection,
                              const HandshakeMessage* message) noexcept nogil:
    cdef uint64_t ticket
    memcpy(&ticket, message.token, sizeof(ticket))
    cdef const char* reason = reason_lookup(ticket)
    if reason == NULL:
        message_send(connection, HANDSHAKE_DECLINE, "")
    else:
        message_send(connection, HANDSHAKE_REFUSE, reason)
    connection_close(connection, 0)
    return -EAGAIN
