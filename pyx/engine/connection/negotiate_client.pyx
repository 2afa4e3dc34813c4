"""The client's side of negotiation: proposes transports in turn, and records why each failed."""
from libc.errno cimport EAGAIN, ECONNREFUSED, EMFILE, ENFILE, ENODEV, ENOMEM, ETIMEDOUT
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strcmp, strcpy, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.settings.transports cimport transport_name_of
from pyx.base.text cimport text_join
from pyx.base.tls cimport tls_free, tls_write
from pyx.engine.connection.choice cimport choice_check_same_host, choice_next
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.disconnect_reason cimport reason_query, reason_received
from pyx.engine.connection.handshake cimport handshake_start_tls
from pyx.engine.connection.link_setup cimport (
    link_setup_drop, link_setup_finish, link_setup_of, link_setup_probe, needs_tls_link,
)
from pyx.engine.connection.message cimport message_init, message_send
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    HANDSHAKE_ADMIT, HANDSHAKE_DECLINE, HANDSHAKE_HELLO, HANDSHAKE_JOIN, HANDSHAKE_OFFER,
    HANDSHAKE_PROPOSE, HANDSHAKE_REDIRECT, HANDSHAKE_REFUSE,
)
from pyx.engine.core.types cimport AWAITING_ACCEPT, Handshake
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH, skiff_link_setup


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
    cdef int result
    while choice_next(handshake, entry):
        transport_name_of(entry, handshake.transport_name)
        if not text_join(handshake.tried, sizeof(handshake.tried), ",", handshake.transport_name):
            break
        result = choice_check_same_host(handshake) or link_setup_probe(connection, entry)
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
    cdef double limit = connection.peer_timeout * (0.25 if choice_next(handshake, entry) else 0.75)
    if handshake.linking_time < limit:
        return 0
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


cdef int follow_redirect(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    """A daemon has passed the socket to a worker. The worker starts TLS, to save a round trip."""
    cdef Handshake* handshake = connection.handshake
    handshake.redirected = True
    strcpy(handshake.workspace, message.workspace)
    memcpy(&connection.ticket, message.token, sizeof(connection.ticket))
    tls_free(handshake.tls)
    return handshake_start_tls(connection, True)


cdef int handle_dispatcher(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    if message.kind == HANDSHAKE_REFUSE:
        return fail(ECONNREFUSED, "the daemon refused: %s", message.text)
    if message.kind != HANDSHAKE_REDIRECT or connection.handshake.redirected:
        return protocol_error("a handshake out of order")
    return follow_redirect(connection, message)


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
