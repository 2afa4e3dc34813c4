"""The steps of setting up a transport's link that the client and the listener share.

Further sockets join a link with a token, a one-time secret. After its first byte a token has the id
of the worker that made it, by which a dispatcher routes it.
"""
from libc.errno cimport ENOMEM
from libc.string cimport memcpy, strcpy
from posix.fcntl cimport fcntl

from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_track
from pyx.base.tls cimport random_fill, secrets_match, tls_free, tls_trim
from pyx.engine.connection.choice cimport (
    choice_check_allowed, choice_check_hardware, choice_is_automatic, wants_encryption,
)
from pyx.engine.connection.control cimport connection_unwatch, control_limit_tick, control_state
from pyx.engine.connection.keepalive cimport keepalive_configure
from pyx.engine.connection.lifecycle cimport endpoint_link
from pyx.engine.connection.params cimport params_of
from pyx.engine.connection.plugins cimport transport_load
from pyx.engine.connection.stripe_setup cimport stripes_plan
from pyx.engine.core.types cimport TOKEN_COUNT, Endpoint, Mux
from pyx.engine.link.link cimport link_configure
from pyx.engine.link.mux cimport mux_carrier, mux_new, mux_release, mux_transport
from pyx.engine.link.tls_link cimport tls_link_wrap_session
from pyx.includes.linux cimport EPOLLIN, F_DUPFD_CLOEXEC, getsockname, sockaddr, socklen_t
from pyx.includes.transport_api cimport SKIFF_LINK_PRIVATE, SKIFF_LINK_SEALABLE, SKIFF_TOKEN_LENGTH


cdef bint needs_tls_link(const Handshake* handshake) noexcept nogil:
    return (wants_encryption(handshake) and handshake.transport.traits & SKIFF_LINK_SEALABLE
            and not handshake.transport.traits & SKIFF_LINK_PRIVATE)


cdef skiff_link_setup link_setup_of(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef socklen_t local_length = sizeof(handshake.local)
    getsockname(connection.socket, <sockaddr*>&handshake.local, &local_length)
    return skiff_link_setup(params_of(connection).settings, <sockaddr*>&handshake.local,
                            <sockaddr*>&handshake.peer, local_length, handshake.peer_length,
                            &handshake.tokens[0][0], choice_is_automatic(connection),
                            &handshake.transport_name[0], &handshake.tokens[1][0],
                            handshake.owner != NULL)


cdef int socket_link_open(Connection* connection) noexcept nogil:
    """Makes a link of the handshake's socket. It gets a duplicate, since either may close first."""
    cdef Handshake* handshake = connection.handshake
    cdef skiff_link_setup setup = link_setup_of(connection)
    cdef int socket = descriptor_track(fcntl(connection.socket, F_DUPFD_CLOEXEC, 0))
    if socket < 0:
        return fail_system("there is no descriptor for its link")
    return handshake.transport.wrap_socket(&setup, socket, &handshake.link)


cdef int link_setup_probe(Connection* connection, const char* entry) noexcept nogil:
    """Loads the transport, and checks that it is allowed and can work here."""
    cdef Handshake* handshake = connection.handshake
    cdef char no_detail[1]
    return (choice_check_hardware(connection)
            or transport_load(entry, &handshake.transport) or choice_check_allowed(connection)
            or handshake.transport.probe(params_of(connection).settings,
                                         no_detail, 0, handshake.transport_name)
            or (socket_link_open(connection) if handshake.transport.wrap_socket != NULL else 0))


cdef void link_setup_unwatch(Handshake* handshake) noexcept nogil:
    """Stops waiting for the link to come up."""
    connection_unwatch(handshake.link_descriptor)
    handshake.link_descriptor = -1
    handshake.linking = False


cdef void link_setup_drop(Handshake* handshake) noexcept nogil:
    link_setup_unwatch(handshake)
    handshake.live_tokens = 0
    if handshake.link != NULL:
        handshake.transport.close(handshake.link)
        handshake.link = NULL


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


cdef int link_setup_finish(Connection* connection, const unsigned char* token) noexcept nogil:
    """After admit. The TLS session goes to the link, stays for the control bytes, or ends."""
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


cdef void link_setup_hand_over(Connection* connection) noexcept nogil:
    """Opens the endpoint with the finished link."""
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


cdef int tokens_generate(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef int result = random_fill(&handshake.tokens[0][0], sizeof(handshake.tokens))
    cdef int at
    for at in range(TOKEN_COUNT):
        handshake.tokens[at][0] = TOKEN_MARK
        memcpy(&handshake.tokens[at][1], &connection.parent.role.worker_id, sizeof(uint32_t))
    return result


cdef uint32_t token_worker_id(const unsigned char* token) noexcept nogil:
    cdef uint32_t worker_id
    memcpy(&worker_id, token + 1, sizeof(worker_id))
    return worker_id


cdef void tokens_enable(Handshake* handshake) noexcept nogil:
    """Enables the tokens that the transport can use."""
    handshake.live_tokens = handshake.transport.adopt != NULL
    if handshake.transport.adopt_stripe != NULL:
        handshake.live_tokens |= (1ULL << TOKEN_COUNT) - 2


cdef bint adopt(Handshake* handshake, Connection* joiner) noexcept nogil:
    """Takes over the joiner's socket, if it has sent one of this handshake's live tokens."""
    cdef const unsigned char* received = joiner.handshake.tokens[0]
    cdef int at
    for at in range(TOKEN_COUNT):
        if (handshake.live_tokens >> at & 1
                and secrets_match(handshake.tokens[at], received, SKIFF_TOKEN_LENGTH)):
            handshake.live_tokens &= ~(1ULL << at)
            connection_unwatch(joiner.socket)
            if at == 0:
                handshake.transport.adopt(handshake.link, joiner.socket)
            else:
                handshake.transport.adopt_stripe(handshake.link, at - 1, joiner.socket)
            joiner.socket = -1
            return True
    return False


cdef Connection* token_redeem(Connection* joiner) noexcept nogil:
    """Gives the joiner's socket to the link whose token it has sent. Returns that link's
    connection, or NULL."""
    cdef Connection* owner = control_state().connections
    while owner != NULL and not (owner.parent == joiner.parent and adopt(owner.handshake, joiner)):
        owner = owner.next
    return owner
