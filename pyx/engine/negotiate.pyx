"""Inside TLS, the two sides agree on a transport and set up its link.

The client proposes one transport at a time, and keeps the reason why each was passed over.
"""
from libc.errno cimport EAGAIN, ECONNREFUSED, ENODEV, ENOMEM, EPROTO
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp, strcpy, strcspn, strlen

from pyx.api cimport SKIFF_MAX_GREETING, SKIFF_MAX_TEXT, skiff_settings_get
from pyx.engine.connection cimport AWAITING_VERDICT
from pyx.engine.control cimport connection_say, connection_unwatch, connection_watch
from pyx.engine.endpoint cimport endpoint_hold, endpoint_link, endpoint_new, protocol_error
from pyx.engine.errors cimport fail, last_error
from pyx.engine.handshake cimport handshake_conclude
from pyx.engine.listener cimport listener_attach, listener_has_room, listener_hold
from pyx.engine.model cimport Endpoint, Listener
from pyx.engine.plugins cimport transport_name_at, transport_probe
from pyx.engine.settings cimport setting_number
from pyx.engine.tls cimport random_fill, tls_free, tls_read, tls_write
from pyx.engine.wire cimport (
    CONTROL_ACCEPT, CONTROL_REFUSE, MIN_MESSAGE_BUFFER, PARLEY_ADMIT, PARLEY_DECLINE, PARLEY_LINKED,
    PARLEY_OFFER, PARLEY_PROPOSE, PROTOCOL_VERSION, TRANSPORT_NAME, Parley,
)
from pyx.linux cimport pollfd, sockaddr
from transports.contract cimport SKIFF_TOKEN_LENGTH, skiff_link_setup


cdef Terms* terms_of(Connection* connection) noexcept nogil:
    return &(connection.parent if connection.parent != NULL else connection).handshake.terms


cdef bint choice_at(const Terms* terms, size_t index, char* name, size_t capacity) noexcept nogil:
    """The transport setting's entries, in order."""
    cdef const char* entry = skiff_settings_get(terms.settings, "transport")
    if strcmp(entry, "auto") == 0:
        entry, index = transport_name_at(index), 0
    for _ in range(index):
        entry += strcspn(entry, ",")
        entry += entry[0] != 0
    if entry == NULL or entry[0] == 0:
        return False
    snprintf(name, capacity, "%.*s", <int>strcspn(entry, ","), entry)
    return True


cdef int probe_choice(Connection* connection) noexcept nogil:
    cdef char detail[SKIFF_MAX_TEXT]
    return transport_probe(connection.handshake.transport_name, terms_of(connection).settings,
                           &connection.handshake.transport, detail, sizeof(detail))


cdef skiff_link_setup setup_of(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    return skiff_link_setup(terms_of(connection).settings, <sockaddr*>&handshake.peer,
                            handshake.peer_length, &handshake.token[0])


cdef void stop_linking(Handshake* handshake) noexcept nogil:
    connection_unwatch(handshake.link_descriptor)
    handshake.link_descriptor = -1
    handshake.linking = False


cdef void drop_link(Handshake* handshake) noexcept nogil:
    stop_linking(handshake)
    handshake.token_live = False
    if handshake.link != NULL:
        handshake.transport.close(handshake.link)
        handshake.link = NULL


cdef void begin(Connection* connection, Parley* parley, unsigned kind) noexcept nogil:
    """Fills in what every message says. Its body is our greeting."""
    cdef const Terms* terms = terms_of(connection)
    memset(parley, 0, sizeof(Parley))
    parley.version, parley.kind = PROTOCOL_VERSION, kind
    parley.message_buffer = <size_t>setting_number(terms.settings, "message_buffer")
    parley.body_length = terms.greeting.length
    memcpy(parley.body, terms.greeting.data, terms.greeting.length)
    strcpy(parley.transport, connection.handshake.transport_name)


cdef int say(Connection* connection, unsigned kind, const char* text) noexcept nogil:
    cdef Parley parley
    begin(connection, &parley, kind)
    snprintf(parley.text, sizeof(parley.text), "%s", text)
    return tls_write(connection.handshake.tls, &parley, sizeof(parley))


cdef int note_introduction(Handshake* handshake) noexcept nogil:
    cdef const Parley* parley = &handshake.inbox
    if parley.body_length > SKIFF_MAX_GREETING or parley.message_buffer < MIN_MESSAGE_BUFFER:
        return protocol_error("a malformed greeting")
    handshake.credit = parley.message_buffer
    handshake.greeting.length = parley.body_length
    memcpy(handshake.greeting.data, parley.body, parley.body_length)
    return 0


cdef void hand_over_link(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef Endpoint* ep = connection.endpoint
    ep.greeting = handshake.greeting
    strcpy(ep.transport_name, handshake.transport_name)
    strcpy(ep.refused, handshake.refused)
    endpoint_link(ep, handshake.transport, handshake.link, handshake.credit)
    handshake.link = NULL


# The connecting side

cdef void note_refusal(Handshake* handshake, const char* reason) noexcept nogil:
    cdef size_t used = strlen(handshake.refused)
    snprintf(handshake.refused + used, sizeof(handshake.refused) - used, "%.*s%s: %s", used > 0,
             "\n", handshake.transport_name, reason)
    drop_link(handshake)


cdef int propose_next(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    while choice_at(&handshake.terms, handshake.next_transport, handshake.transport_name,
                    sizeof(handshake.transport_name)):
        handshake.next_transport += 1
        if probe_choice(connection) == 0:
            return say(connection, PARLEY_PROPOSE, handshake.refused)
        note_refusal(handshake, last_error())
    return fail(ENODEV, "no transport can be used\n%s", handshake.refused)


cdef int pass_over(Connection* connection, const char* reason) noexcept nogil:
    note_refusal(connection.handshake, reason)
    return propose_next(connection)


cdef int hear_listener(Connection* connection, const Parley* parley) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = setup_of(connection)
    if parley.version != PROTOCOL_VERSION:
        return fail(EPROTO, "it speaks version %u of the protocol and we speak %d; upgrade Skiff",
                    parley.version, PROTOCOL_VERSION)
    if parley.kind == PARLEY_DECLINE:
        return pass_over(connection, parley.text)
    if parley.kind == PARLEY_OFFER and handshake.link == NULL:
        memcpy(handshake.token, parley.token, SKIFF_TOKEN_LENGTH)
        if handshake.transport.connect(&setup, parley.body, parley.body_length,
                                       &handshake.link) < 0:
            return pass_over(connection, last_error())
        handshake.linking = True
        return 0
    if parley.kind != PARLEY_ADMIT or handshake.link == NULL or handshake.linking:
        return protocol_error("a handshake out of order")
    tls_free(handshake.tls)
    handshake.tls = NULL
    connection.probing, connection.silence = False, 0
    connection.phase = AWAITING_VERDICT
    return note_introduction(handshake)


# The listening side

cdef int decline(Connection* connection) noexcept nogil:
    fail(ENODEV, "at the listener, %s", last_error())
    drop_link(connection.handshake)
    return say(connection, PARLEY_DECLINE, last_error())


cdef int check_allowed(Connection* connection) noexcept nogil:
    cdef const Terms* terms = terms_of(connection)
    cdef char name[TRANSPORT_NAME]
    cdef size_t index = 0
    while choice_at(terms, index, name, sizeof(name)):
        if strcmp(name, connection.handshake.transport_name) == 0:
            return 0
        index += 1
    return fail(ENODEV, "the transport setting is '%s'",
                skiff_settings_get(terms.settings, "transport"))


cdef int make_offer(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = setup_of(connection)
    cdef Parley offer
    begin(connection, &offer, PARLEY_OFFER)
    cdef int length = (check_allowed(connection) or probe_choice(connection)
                       or random_fill(handshake.token, SKIFF_TOKEN_LENGTH))
    handshake.token[0] = ord("S")  # never the first byte of TLS
    length = length or handshake.transport.offer(&setup, offer.body, &handshake.link)
    if length < 0:
        return decline(connection)
    handshake.token_live = handshake.transport.adopt != NULL
    offer.body_length = length
    memcpy(offer.token, handshake.token, SKIFF_TOKEN_LENGTH)
    return tls_write(handshake.tls, &offer, sizeof(offer))


cdef int hear_client(Connection* connection, const Parley* parley) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if parley.kind == PARLEY_LINKED and handshake.link != NULL:
        handshake.linking = True
        return 0
    if parley.kind != PARLEY_PROPOSE or parley.version < PROTOCOL_VERSION:
        return protocol_error("a handshake out of order")
    drop_link(handshake)
    strcpy(handshake.transport_name, parley.transport)
    strcpy(handshake.refused, parley.text)
    return note_introduction(handshake) or make_offer(connection)


cdef int admit(Connection* connection) noexcept nogil:
    cdef Listener* listener = connection.parent.listener
    cdef int result = say(connection, PARLEY_ADMIT, "")
    if result < 0:
        return result
    if not listener_has_room(listener):
        connection_say(connection, CONTROL_REFUSE)
        return -ECONNREFUSED
    cdef Endpoint* ep = endpoint_new(terms_of(connection).settings)
    if ep == NULL:
        return -ENOMEM
    ep.connection, connection.endpoint = connection, endpoint_hold(ep)
    ep.listener = listener_hold(listener)
    strcpy(ep.peer_address, connection.handshake.peer_address)
    handshake_conclude(connection)
    listener_attach(listener, ep)
    if not listener.deferred:
        connection_say(connection, CONTROL_ACCEPT)
    return 0


# Both

cdef int establish(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef bint listening = connection.parent != NULL
    cdef pollfd wait = pollfd(-1, 0, 0)
    stop_linking(handshake)
    cdef int result = handshake.transport.establish(handshake.link, &wait)
    if result == 0:
        return admit(connection) if listening else say(connection, PARLEY_LINKED, "")
    if result != -EAGAIN:
        return decline(connection) if listening else pass_over(connection, last_error())
    handshake.linking, handshake.link_descriptor = True, wait.fd
    return (connection_watch(connection, wait.fd, wait.events) if wait.fd >= 0 else 0) or -EAGAIN


cdef int negotiate(Connection* connection) noexcept nogil:
    """Takes one step."""
    cdef Handshake* handshake = connection.handshake
    cdef Parley* parley = &handshake.inbox
    cdef int count = tls_read(handshake.tls, <char*>parley + handshake.received,
                              sizeof(Parley) - handshake.received)
    if count < 0:
        return establish(connection) if count == -EAGAIN and handshake.linking else count
    handshake.received = (handshake.received + count) % sizeof(Parley)
    if handshake.received > 0:
        return 0
    if (parley.body_length > sizeof(parley.body) or parley.text[sizeof(parley.text) - 1]
            or parley.transport[sizeof(parley.transport) - 1]):
        return protocol_error("a malformed handshake")
    if connection.parent != NULL:
        return hear_client(connection, parley)
    return hear_listener(connection, parley)
