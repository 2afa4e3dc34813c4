"""Agrees on a transport, by handshake messages inside TLS.

Each side starts with a hello. The client then proposes one transport at a time, until the listener
offers one and its link comes up. A transport that runs on this same socket is admitted at once.
"""
from libc.errno cimport EAGAIN, ECONNREFUSED, EMFILE, ENFILE, ENODEV, ENOMEM, EPROTO, ETIMEDOUT
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strchr, strcmp, strcpy, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.log cimport LOG_WARNING, log_write
from pyx.base.settings.transports cimport TRANSPORT_NAME, transport_name_of
from pyx.base.text cimport text_join
from pyx.base.tls cimport tls_free, tls_read, tls_write
from pyx.engine.connection.accept_queue cimport accept_queue_has_space, listener_attach
from pyx.engine.connection.choice cimport (
    choice_check_same_host, choice_find, choice_next, our_choices,
)
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.control cimport (
    connection_send_byte, connection_watch, dispatcher_notify, reserve_restore,
)
from pyx.engine.connection.dead_links cimport dead_link_check, dead_link_note
from pyx.engine.connection.disconnect_reason cimport reason_lookup, reason_query, reason_received
from pyx.engine.connection.handshake cimport handshake_finish, handshake_start_tls
from pyx.engine.connection.keepalive cimport connection_accept
from pyx.engine.connection.lifecycle cimport endpoint_new
from pyx.engine.connection.link_setup cimport (
    link_setup_drop, link_setup_finish, link_setup_of, link_setup_probe, link_setup_unwatch,
    needs_tls_link, tokens_enable, tokens_generate,
)
from pyx.engine.connection.message cimport hello_handle, hello_send, message_init, message_send
from pyx.engine.connection.params cimport params_of
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    CONTROL_REFUSE, HANDSHAKE_ADMIT, HANDSHAKE_ASK, HANDSHAKE_DECLINE, HANDSHAKE_HELLO,
    HANDSHAKE_JOIN, HANDSHAKE_LINKED, HANDSHAKE_OFFER, HANDSHAKE_PROPOSE, HANDSHAKE_REDIRECT,
    HANDSHAKE_REFUSE, MAX_CHOICES, MAX_REFUSALS, PROTOCOL_VERSION, HandshakeMessage,
)
from pyx.engine.core.references cimport endpoint_hold, listener_hold
from pyx.engine.core.types cimport AWAITING_ACCEPT, FOR_REASON, Endpoint, Handshake, Listener
from pyx.engine.link.tls_link cimport tls_link_wrap
from pyx.engine.progress.thread cimport progress_thread_prepare
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport PATH_MAX, pollfd
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH, skiff_link_setup


# The client's part

cdef void note_refusal(Handshake* handshake, int code, const char* reason) noexcept nogil:
    """Records why the transport was skipped, for skiff_describe and for the final error."""
    cdef size_t used = strlen(handshake.refused)
    if code in (EMFILE, ENFILE, ENOMEM):
        handshake.shortage = code
    snprintf(handshake.refused + used, sizeof(handshake.refused) - used, "%.*s%s: %s", used > 0,
             "\n", handshake.transport_name, reason)
    link_setup_drop(handshake)


cdef int client_propose_next(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef char entry[PATH_MAX]
    cdef char later[PATH_MAX]
    cdef int result
    while choice_next(connection, entry):
        transport_name_of(entry, handshake.transport_name)
        if not text_join(handshake.tried, sizeof(handshake.tried), ",", handshake.transport_name):
            break
        result = (choice_check_same_host(connection)
                  or (choice_next(connection, later) and dead_link_check(handshake))
                  or link_setup_probe(connection, entry))
        if result == 0:
            return message_send(connection, HANDSHAKE_PROPOSE, handshake.refused)
        note_refusal(handshake, -result, last_error())
    return fail(handshake.shortage or shortage() or ENODEV, "no transport can be used\n%s",
                handshake.refused)


cdef int client_skip_transport(Connection* connection, int code, const char* reason) noexcept nogil:
    note_refusal(connection.handshake, code, reason)
    return client_propose_next(connection)


cdef int client_check_link_timeout(Connection* connection, double elapsed) noexcept nogil:
    """Skips a link that does not come up, since a device can look healthy and carry nothing. Part
    of peer_timeout is kept for the later choices."""
    cdef Handshake* handshake = connection.handshake
    cdef char entry[PATH_MAX]
    if connection.parent != NULL or not handshake.linking:
        return 0
    handshake.linking_time += elapsed
    cdef double limit = connection.peer_timeout * (0.25 if choice_next(connection, entry) else 0.75)
    if handshake.linking_time < limit:
        return 0
    dead_link_note(handshake)
    fail(ETIMEDOUT, "nothing came back over it in %.3g s; check the route and the firewall", limit)
    return client_skip_transport(connection, ETIMEDOUT, last_error())


cdef int take_offer(Connection* connection, const HandshakeMessage* offer) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = link_setup_of(connection)
    cdef HandshakeMessage response
    message_init(connection, &response, HANDSHAKE_JOIN)
    memcpy(handshake.tokens[0], offer.token, SKIFF_TOKEN_LENGTH)
    cdef int length = handshake.transport.connect(&setup, offer.body, offer.body_length,
                                                  response.body, &handshake.link)
    if length < 0:
        return client_skip_transport(connection, -length, last_error())
    response.body_length = length
    handshake.linking, handshake.linking_time = True, 0
    return tls_write(handshake.tls, &response, sizeof(response))


cdef int handle_dispatcher(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    """A daemon refuses, or passes the socket to a worker. That starts TLS, to save a round trip."""
    cdef Handshake* handshake = connection.handshake
    if message.kind == HANDSHAKE_REFUSE:
        return fail(ECONNREFUSED, "the daemon refused: %s", message.text)
    if message.kind != HANDSHAKE_REDIRECT or handshake.redirected:
        return protocol_error("a handshake out of order")
    handshake.redirected = True
    strcpy(handshake.workspace, message.workspace)
    memcpy(&connection.ticket, message.token, sizeof(connection.ticket))
    tls_free(handshake.tls)
    return handshake_start_tls(connection, True)


cdef int client_handle_message(Connection* connection,
                               const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake.theirs.is_dispatcher:
        return handle_dispatcher(connection, message)
    if strcmp(message.transport, handshake.transport_name) != 0:
        return 0  # both sides gave up on an earlier one at once
    if message.kind == HANDSHAKE_DECLINE:
        return client_skip_transport(connection, (<const int*>message.body)[0], message.text)
    if message.kind == HANDSHAKE_OFFER and handshake.link == NULL:
        return take_offer(connection, message)
    if message.kind != HANDSHAKE_ADMIT or handshake.link == NULL or handshake.linking:
        return protocol_error("a handshake out of order")
    if needs_tls_link(handshake) and handshake.transport.wrap_socket == NULL:
        return protocol_error("a link in the clear")
    connection.probing, connection.silence = False, 0
    connection.phase = AWAITING_ACCEPT
    return link_setup_finish(connection, message.token)


cdef int client_handle_reason(Connection* connection,
                              const HandshakeMessage* message) noexcept nogil:
    """Handles the response to a query for a disconnect reason. If another daemon declines it, the
    client dials again."""
    cdef Connection* owner = connection.handshake.owner
    if message.kind == HANDSHAKE_HELLO:
        return 0
    connection.handshake.owner = NULL
    if message.kind == HANDSHAKE_REFUSE:
        reason_received(owner, message.text)
    else:
        reason_query(owner)
    connection_close(connection, 0)
    return -EAGAIN


# The listener's part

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
    return listener_decline(connection, -EMFILE) if reserve_restore() else make_offer(connection)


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


# Both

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
