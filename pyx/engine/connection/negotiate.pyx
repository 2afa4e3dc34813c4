"""Inside TLS, the two sides agree on a transport and set up its link.

Each side starts with a hello. The client then proposes one transport at a time, and keeps the
reason why each was passed over. One that runs on this very socket is admitted at once.
"""
from libc.errno cimport EAGAIN, ECONNREFUSED, EMFILE, ENFILE, ENODEV, ENOMEM, EPROTO, ETIMEDOUT
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strchr, strcmp, strcpy, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.log cimport LOG_WARNING, log_say
from pyx.base.settings.transports cimport TRANSPORT_NAME, transport_name_of
from pyx.base.text cimport text_join
from pyx.base.tls cimport tls_free, tls_read, tls_trim, tls_write
from pyx.engine.connection.accept_queue cimport listener_attach, listener_has_room
from pyx.engine.connection.choice cimport (
    choice_check_allowed, choice_check_reach, choice_check_worth, choice_find, choice_is_automatic,
    choice_next, choices_can_encrypt, requires_encryption, wants_encryption,
)
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.control cimport (
    connection_send_byte, connection_unwatch, connection_watch, dispatcher_notify,
)
from pyx.engine.connection.disconnect_reason cimport reason_lookup, reason_query, reason_received
from pyx.engine.connection.handshake cimport handshake_conclude, handshake_start_tls
from pyx.engine.connection.hello cimport hello_handle, hello_send
from pyx.engine.connection.keepalive cimport connection_accept
from pyx.engine.connection.lifecycle cimport endpoint_link, endpoint_new
from pyx.engine.connection.message cimport message_init, message_send, our_choices
from pyx.engine.connection.params cimport params_of
from pyx.engine.connection.plugins cimport transport_load
from pyx.engine.connection.reserve cimport reserve_restore
from pyx.engine.connection.socket_link cimport socket_link_open, socket_link_start
from pyx.engine.connection.tokens cimport tokens_mint, tokens_validate
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    CONTROL_REFUSE, HANDSHAKE_ADMIT, HANDSHAKE_ASK, HANDSHAKE_DECLINE, HANDSHAKE_HELLO,
    HANDSHAKE_JOIN, HANDSHAKE_LINKED, HANDSHAKE_OFFER, HANDSHAKE_PROPOSE, HANDSHAKE_REDIRECT,
    HANDSHAKE_REFUSE, MAX_CHOICES, MAX_REFUSALS, PROTOCOL_VERSION, HandshakeMessage,
)
from pyx.engine.core.references cimport endpoint_hold, listener_hold
from pyx.engine.core.types cimport AWAITING_ACCEPT, FOR_REASON, Endpoint, Listener, Mux
from pyx.engine.link.link cimport link_configure
from pyx.engine.link.mux cimport mux_carrier, mux_release
from pyx.engine.link.tls_link cimport tls_link_wrap
from pyx.engine.progress.thread cimport progress_thread_prepare
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport PATH_MAX, getsockname, pollfd, sockaddr, socklen_t
from pyx.includes.transport_api cimport SKIFF_LINK_PRIVATE, SKIFF_LINK_SEALABLE, SKIFF_TOKEN_LENGTH


cdef bint is_surely_encrypted(Connection* connection) noexcept nogil:
    """Whichever transport is chosen."""
    cdef const Handshake* handshake = connection.handshake
    return requires_encryption(handshake) or (
        wants_encryption(handshake) and choices_can_encrypt(our_choices(connection), handshake))


cdef bint needs_tls_link(const Handshake* handshake) noexcept nogil:
    return (wants_encryption(handshake) and handshake.transport.traits & SKIFF_LINK_SEALABLE
            and not handshake.transport.traits & SKIFF_LINK_PRIVATE)


cdef int end_negotiation(Connection* connection, const unsigned char* token) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef bint on_socket = handshake.transport.wrap_socket != NULL
    handshake.encrypted = (wants_encryption(handshake)
                           and (on_socket or handshake.transport.traits & SKIFF_LINK_PRIVATE))
    cdef int result = socket_link_start(connection, token) if on_socket else 0
    if wants_encryption(handshake) and not on_socket:
        connection.tls = handshake.tls
        tls_trim(connection.tls)
    else:
        tls_free(handshake.tls)
    handshake.tls = NULL
    return result


cdef int probe_entry(Connection* connection, const char* entry) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef char no_detail[1]
    return (choice_check_worth(our_choices(connection), handshake)
            or transport_load(entry, &handshake.transport)
            or choice_check_allowed(our_choices(connection), handshake)
            or handshake.transport.probe(params_of(connection).settings,
                                         no_detail, 0, handshake.transport_name)
            or (socket_link_open(connection) if handshake.transport.wrap_socket != NULL else 0))


cdef skiff_link_setup setup_of(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef socklen_t local_length = sizeof(handshake.local)
    getsockname(connection.socket, <sockaddr*>&handshake.local, &local_length)
    return skiff_link_setup(params_of(connection).settings,
                            <sockaddr*>&handshake.local, <sockaddr*>&handshake.peer,
                            local_length, handshake.peer_length, &handshake.tokens[0][0],
                            choice_is_automatic(our_choices(connection), handshake),
                            &handshake.transport_name[0], &handshake.tokens[1][0],
                            handshake.owner != NULL)


cdef void stop_linking(Handshake* handshake) noexcept nogil:
    connection_unwatch(handshake.link_descriptor)
    handshake.link_descriptor = -1
    handshake.linking = False


cdef void drop_link(Handshake* handshake) noexcept nogil:
    stop_linking(handshake)
    handshake.live_tokens = 0
    if handshake.link != NULL:
        handshake.transport.close(handshake.link)
        handshake.link = NULL


cdef void hand_over_link(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef Endpoint* ep = connection.endpoint
    cdef Mux* mux = connection.mux
    ep.conn.private_data = handshake.private_data
    link_configure(ep, handshake.encrypted, mux_carrier(mux) if mux != NULL else NULL,
                   connection.stripes.count > 0)
    if mux != NULL and connection.parent == NULL:
        mux_release(mux)
    strcpy(ep.conn.transport_name, handshake.transport_name)
    strcpy(ep.conn.refused, handshake.refused)
    if handshake.redirected:
        strcpy(ep.conn.workspace, handshake.workspace)
    endpoint_link(ep, handshake.transport, handshake.link, handshake.credit)
    handshake.link = NULL


# The connecting side

cdef void note_refusal(Handshake* handshake, int code, const char* reason) noexcept nogil:
    cdef size_t used = strlen(handshake.refused)
    if code in (EMFILE, ENFILE, ENOMEM):
        handshake.shortage = code
    snprintf(handshake.refused + used, sizeof(handshake.refused) - used, "%.*s%s: %s", used > 0,
             "\n", handshake.transport_name, reason)
    drop_link(handshake)


cdef int propose_next(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef char entry[PATH_MAX]
    cdef int result
    while choice_next(handshake, entry):
        transport_name_of(entry, handshake.transport_name)
        if not text_join(handshake.tried, sizeof(handshake.tried), ",", handshake.transport_name):
            break
        result = choice_check_reach(handshake) or probe_entry(connection, entry)
        if result == 0:
            return message_send(connection, HANDSHAKE_PROPOSE, handshake.refused)
        note_refusal(handshake, -result, last_error())
    return fail(handshake.shortage or shortage() or ENODEV, "no transport can be used\n%s",
                handshake.refused)


cdef int pass_over(Connection* connection, int code, const char* reason) noexcept nogil:
    note_refusal(connection.handshake, code, reason)
    return propose_next(connection)


cdef int give_up_if_late(Connection* connection, double elapsed) noexcept nogil:
    """A device can look well and carry nothing. Later choices get their share of peer_timeout."""
    cdef Handshake* handshake = connection.handshake
    cdef char entry[PATH_MAX]
    if connection.parent != NULL or not handshake.linking:
        return 0
    handshake.linking_time += elapsed
    cdef double limit = connection.peer_timeout * (0.25 if choice_next(handshake, entry) else 0.75)
    if handshake.linking_time < limit:
        return 0
    fail(ETIMEDOUT, "nothing came back over it in %.3g s; check the route and the firewall", limit)
    return pass_over(connection, ETIMEDOUT, last_error())


cdef int take_offer(Connection* connection, const HandshakeMessage* offer) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = setup_of(connection)
    cdef HandshakeMessage response
    message_init(connection, &response, HANDSHAKE_JOIN)
    memcpy(handshake.tokens[0], offer.token, SKIFF_TOKEN_LENGTH)
    cdef int length = handshake.transport.connect(&setup, offer.body, offer.body_length,
                                                  response.body, &handshake.link)
    if length < 0:
        return pass_over(connection, -length, last_error())
    response.body_length = length
    handshake.linking, handshake.linking_time = True, 0
    return tls_write(handshake.tls, &response, sizeof(response))


cdef int follow_redirect(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    """A daemon has passed the socket to a worker. That one starts TLS, to save a round trip."""
    cdef Handshake* handshake = connection.handshake
    handshake.redirected = True
    strcpy(handshake.workspace, message.workspace)
    memcpy(&connection.ticket, message.token, sizeof(connection.ticket))
    tls_free(handshake.tls)
    return handshake_start_tls(connection, True)


cdef int fail_version(const HandshakeMessage* message) noexcept nogil:
    return fail(EPROTO, "it speaks version %u of the protocol and we speak %d; run the same "
                "release of Skiff on both sides", message.version, PROTOCOL_VERSION)


cdef int handle_dispatcher(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    if message.kind == HANDSHAKE_REFUSE:
        return fail(ECONNREFUSED, "the daemon refused: %s", message.text)
    if message.kind != HANDSHAKE_REDIRECT or connection.handshake.redirected:
        return protocol_error("a handshake out of order")
    return follow_redirect(connection, message)


cdef int handle_reason(Connection* connection, const HandshakeMessage* message) noexcept nogil:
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


cdef int handle_listener(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake.theirs.is_dispatcher:
        return handle_dispatcher(connection, message)
    if strcmp(message.transport, handshake.transport_name) != 0:
        return 0  # both sides gave up on an earlier one at once
    if message.kind == HANDSHAKE_DECLINE:
        return pass_over(connection, (<const int*>message.body)[0], message.text)
    if message.kind == HANDSHAKE_OFFER and handshake.link == NULL:
        return take_offer(connection, message)
    if message.kind != HANDSHAKE_ADMIT or handshake.link == NULL or handshake.linking:
        return protocol_error("a handshake out of order")
    if needs_tls_link(handshake) and handshake.transport.wrap_socket == NULL:
        return protocol_error("a link in the clear")
    connection.probing, connection.silence = False, 0
    connection.phase = AWAITING_ACCEPT
    return end_negotiation(connection, message.token)


# The listening side

cdef int decline(Connection* connection, int result) noexcept nogil:
    """Its body says which limit we have reached, if any."""
    cdef int code = -result if result in (-EMFILE, -ENFILE) else shortage()
    cdef HandshakeMessage message
    if code:
        fail(code, "%s", last_error())  # which adds the remedy
        log_say(params_of(connection).settings, LOG_WARNING, "%s cannot have %s: %s",
                connection.handshake.peer_address, connection.handshake.transport_name,
                last_error())
    message_init(connection, &message, HANDSHAKE_DECLINE)
    snprintf(message.text, sizeof(message.text), "at the listener, %s", last_error())
    message.body_length = sizeof(code)
    memcpy(message.body, &code, sizeof(code))
    drop_link(connection.handshake)
    return tls_write(connection.handshake.tls, &message, sizeof(message))


cdef int make_offer(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = setup_of(connection)
    cdef HandshakeMessage offer
    cdef char entry[PATH_MAX]
    cdef int length = (choice_find(our_choices(connection), handshake.transport_name, entry)
                       or tokens_mint(connection) or probe_entry(connection, entry))
    if length == 0 and handshake.transport.wrap_socket != NULL:
        length = progress_thread_prepare(params_of(connection).settings)
        return decline(connection, length) if length < 0 else admit(connection)
    message_init(connection, &offer, HANDSHAKE_OFFER)
    length = length or handshake.transport.offer(&setup, offer.body, &handshake.link)
    if length < 0:
        return decline(connection, length)
    tokens_validate(handshake)
    offer.body_length = length
    return tls_write(handshake.tls, &offer, sizeof(offer))


cdef int take_progress(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake.linking != (message.kind == HANDSHAKE_LINKED):
        return protocol_error("a handshake out of order")
    handshake.linking, handshake.client_linked = True, message.kind == HANDSHAKE_LINKED
    if message.kind != HANDSHAKE_JOIN or handshake.transport.join == NULL:
        return 0
    cdef int result = handshake.transport.join(handshake.link, message.body, message.body_length)
    return decline(connection, result) if result < 0 else 0


cdef int handle_client(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if message.kind == HANDSHAKE_JOIN or message.kind == HANDSHAKE_LINKED:
        return take_progress(connection, message) if handshake.link != NULL else 0
    if message.kind != HANDSHAKE_PROPOSE or handshake.request_id:
        return protocol_error("a handshake out of order")
    drop_link(handshake)
    strcpy(handshake.transport_name, message.transport)
    strcpy(handshake.refused, message.text)
    return make_offer(connection) if reserve_restore() == 0 else decline(connection, -EMFILE)


cdef int answer_reason_query(Connection* connection,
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


cdef int admit(Connection* connection) noexcept nogil:
    cdef Listener* listener = connection.parent.listener
    cdef int result = (message_send(connection, HANDSHAKE_ADMIT, "")
                       or end_negotiation(connection, connection.handshake.tokens[0]))
    if result < 0:
        return result
    if not listener_has_room(listener):
        connection_send_byte(connection, CONTROL_REFUSE)
        return fail(ECONNREFUSED, "the listener's backlog is full")
    cdef Endpoint* ep = endpoint_new(params_of(connection).settings)
    if ep == NULL:
        return -ENOMEM
    ep.conn.connection, connection.endpoint = connection, endpoint_hold(ep)
    ep.conn.listener = listener_hold(listener)
    strcpy(ep.conn.peer_address, connection.handshake.peer_address)
    handshake_conclude(connection)
    listener_attach(listener, ep)
    if not listener.deferred:
        connection_accept(connection)
    return 0


# Both

cdef int establish(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef bint listening = connection.parent != NULL
    cdef pollfd wait = pollfd(-1, 0, 0)
    stop_linking(handshake)
    cdef int result = ((listening and (reserve_restore()
                                       or progress_thread_prepare(params_of(connection).settings)))
                       or handshake.transport.establish(handshake.link, &wait))
    if result == 0 and needs_tls_link(handshake):
        result = (tls_link_wrap(handshake, listening)
                  or handshake.transport.establish(handshake.link, &wait))
    if result == 0 and not listening:
        return message_send(connection, HANDSHAKE_LINKED, "")
    if result == 0 and handshake.client_linked:
        return admit(connection)
    if result < 0 and result != -EAGAIN:
        return (decline(connection, result) if listening
                else pass_over(connection, -result, last_error()))
    handshake.linking, handshake.link_descriptor = True, wait.fd
    return (connection_watch(connection, wait.fd, wait.events) if wait.fd >= 0 else 0) or -EAGAIN


cdef bint is_well_formed(const HandshakeMessage* message) noexcept nogil:
    # With a slash, a name would be a file for us to load.
    return (message.body_length <= sizeof(message.body) and message.text[MAX_REFUSALS - 1] == 0
            and message.transport[TRANSPORT_NAME - 1] == 0 and message.choices[MAX_CHOICES - 1] == 0
            and message.workspace[SKIFF_MAX_WORKSPACE - 1] == 0
            and strchr(message.transport, ord("/")) == NULL
            and strchr(message.choices, ord("/")) == NULL)


cdef int negotiate_start(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake.purpose == FOR_REASON:
        memcpy(handshake.tokens[0], &handshake.owner.ticket, sizeof(uint64_t))
        return message_send(connection, HANDSHAKE_ASK, "")
    # What the daemon has said of itself holds for its worker.
    return hello_send(connection) or (propose_next(connection) if handshake.redirected else 0)


cdef int handle_first(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if message.kind == HANDSHAKE_ASK and connection.parent != NULL:
        return answer_reason_query(connection, message)
    if message.kind != HANDSHAKE_HELLO:
        return protocol_error("a handshake out of order")
    handshake.got_hello = True
    cdef int result = hello_handle(connection, message)
    if result < 0:
        return result
    if connection.parent == NULL:
        return (0 if handshake.theirs.is_dispatcher or handshake.redirected
                else propose_next(connection))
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
    """Takes one step."""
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
        return fail_version(message)
    if not is_well_formed(message):
        return protocol_error("a malformed handshake")
    connection.silence = 0
    if handshake.purpose == FOR_REASON:
        return handle_reason(connection, message)
    if not handshake.got_hello:
        return handle_first(connection, message)
    if connection.parent != NULL:
        return handle_client(connection, message)
    return handle_listener(connection, message)
