"""Moves a connection through its phases, from dialling or accepting until it is open.

An accepted socket starts either with TLS, after which negotiate.pyx takes over, or with a token,
which joins it to an existing link.
"""
from libc.errno cimport EAGAIN, ECONNREFUSED, ECONNRESET, ENOMEM, EPROTO, errno
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail
from pyx.base.resolve cimport attempts_add
from pyx.base.settings.store cimport settings_resolve
from pyx.base.tls cimport medium_of_socket, tls_free, tls_handshake, tls_new, tls_start
from pyx.engine.connection.connection cimport connection_close, connection_new
from pyx.engine.connection.control cimport connection_unwatch, dispatcher_notify, keepalive_schedule
from pyx.engine.connection.dial cimport dial_advance, dial_free, dial_start
from pyx.engine.connection.keepalive cimport keepalive_configure
from pyx.engine.connection.link_setup cimport (
    TOKEN_MARK, link_setup_drop, link_setup_hand_over, token_redeem, token_worker_id,
)
from pyx.engine.connection.negotiate cimport client_check_link_timeout, negotiate, negotiate_start
from pyx.engine.connection.params cimport params_free, params_of
from pyx.engine.connection.stripe_setup cimport (
    stripe_advance, stripe_join, stripe_send_token, stripe_tick,
)
from pyx.engine.core.locks cimport check_control_locked
from pyx.engine.core.types cimport (
    AWAITING_FIRST_BYTE, CLOSED, DIALLING, FOR_LINK, FOR_STRIPE, JOINING, NEGOTIATING, OPEN,
    SECURING, ConnectParams, Handshake,
)
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport EKEYREJECTED, MSG_PEEK, recv, sockaddr
from pyx.includes.stdc cimport explicit_bzero
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport SKIFF_LINK_INSTANT, SKIFF_LINK_KEEPALIVE, SKIFF_TOKEN_LENGTH

cdef const char TLS_HANDSHAKE_RECORD = 0x16


cdef int handshake_dial_again(Connection* owner, Purpose purpose, const unsigned char* key,
                              Connection** out) noexcept nogil:
    """Dials the owner's listener again. If this succeeds, the owner is told of the outcome."""
    cdef ConnectParams params
    memset(&params, 0, sizeof(params))
    memcpy(params.key, key, sizeof(params.key))
    cdef int result = (settings_resolve(owner.endpoint.settings, &params.settings)
                       or connection_new(DIALLING, &params, out))
    params_free(&params)
    if result < 0:
        return result
    cdef Handshake* handshake = out[0].handshake
    result = attempts_add(&handshake.dialling, <sockaddr*>&owner.listener_address,
                          owner.listener_address_length) or dial_start(out[0])
    if result < 0:
        connection_close(out[0], 0)
    else:
        handshake.purpose, handshake.owner, owner.is_owner = purpose, owner, True
    return result


cdef int handshake_start_tls(Connection* connection, bint as_server) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef const ConnectParams* params = (&handshake.params if handshake.owner != NULL
                                        else params_of(connection))
    handshake.tls = tls_new(medium_of_socket(connection.socket), params.key, as_server)
    handshake.sent_hello = handshake.got_hello = False
    handshake.connected_at = now()
    connection.phase = SECURING
    return 0 if handshake.tls != NULL else -ENOMEM


cdef int finish_dialling(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    cdef int result = dial_advance(connection)
    if result == 0 and handshake.purpose == FOR_STRIPE:
        result = stripe_send_token(connection)
    if result < 0:
        return result
    connection.listener_address = handshake.peer
    connection.listener_address_length = handshake.peer_length
    return handshake_start_tls(connection, False)


cdef int socket_receive(Connection* connection, void* data, size_t length,
                        int flags) noexcept nogil:
    """Reads outside TLS. Returns a positive count, -EAGAIN or -ECONNRESET."""
    cdef ssize_t count = recv(connection.socket, data, length, flags)
    if count > 0:
        return count
    return -EAGAIN if count < 0 and errno == EAGAIN else fail(ECONNRESET, "it has hung up")


cdef int read_first_byte(Connection* connection) noexcept nogil:
    cdef char first
    cdef int result = socket_receive(connection, &first, 1, MSG_PEEK)
    if result == -ECONNRESET:  # a health check, which is neither logged nor counted
        connection_close(connection, 0)
        return -EAGAIN
    if result < 0:
        return result
    if first == TLS_HANDSHAKE_RECORD:
        return handshake_start_tls(connection, True)
    connection.phase = JOINING
    return 0 if first == TOKEN_MARK else fail(EPROTO, "it is not a Skiff client")


cdef int join_by_token(Connection* connection) noexcept nogil:
    """Reads a token, and passes the socket to the worker or the link that it names."""
    cdef Handshake* handshake = connection.handshake
    cdef int count
    while handshake.received < SKIFF_TOKEN_LENGTH:
        count = socket_receive(connection, &handshake.tokens[0][0] + handshake.received,
                               SKIFF_TOKEN_LENGTH - handshake.received, 0)
        if count < 0:
            return count
        handshake.received += count
    if connection.parent.role.is_dispatcher and token_worker_id(handshake.tokens[0]) != 0:
        connection_unwatch(connection.socket)
        dispatcher_notify(connection)
        return -EAGAIN
    if stripe_join(connection):
        return handshake_start_tls(connection, True)
    cdef Connection* owner = token_redeem(connection)
    if owner == NULL:
        return fail(EKEYREJECTED, "its token is unknown, or has been used")
    connection_close(connection, 0)
    handshake_advance(owner)
    return -EAGAIN


cdef int send_first_message(Connection* connection) noexcept nogil:
    """Sends as soon as TLS allows. A TLS server may do so half a round trip before TLS is up."""
    cdef Handshake* handshake = connection.handshake
    if handshake.sent_hello or handshake.purpose == FOR_STRIPE:
        return 0
    cdef int result = tls_start(handshake.tls)
    handshake.sent_hello = result == 0
    return result or negotiate_start(connection)


cdef int advance_tls(Connection* connection) noexcept nogil:
    cdef const char* key_file
    cdef int result = send_first_message(connection) or tls_handshake(connection.handshake.tls)
    if result == -EKEYREJECTED and connection.parent == NULL:
        key_file = skiff_settings_get(params_of(connection).settings, "key_file")
        return fail(EKEYREJECTED, "its key is not the one in %s; copy the listener's key file "
                    "(its key_file setting, by default ~/.config/skiff/key) to %s here",
                    key_file, key_file)
    if result < 0:
        return result
    connection.phase = NEGOTIATING
    if connection.handshake.purpose == FOR_LINK:
        keepalive_configure(connection, True)
    return 0


cdef void handshake_advance(Connection* connection) noexcept nogil:
    """Goes as far as it can without blocking, and closes the connection if a phase fails."""
    check_control_locked()
    cdef int result = 0
    while result == 0 and connection.phase <= NEGOTIATING:
        if connection.phase == DIALLING:
            result = finish_dialling(connection)
        elif connection.phase == AWAITING_FIRST_BYTE:
            result = read_first_byte(connection)
        elif connection.phase == JOINING:
            result = join_by_token(connection)
        elif connection.phase == SECURING:
            result = advance_tls(connection)
        elif connection.handshake.purpose == FOR_STRIPE:
            result = stripe_advance(connection)
        else:
            result = negotiate(connection)
    if connection.phase == CLOSED:
        return
    if result in (-ECONNRESET, -EPROTO) and connection.handshake.redirected:
        result = fail(ECONNREFUSED, "the daemon's worker ended during the handshake; the daemon's "
                      "log says why")
    if result < 0 and result != -EAGAIN:
        # A listener that closes mid-way has refused us, as it would have a moment earlier.
        connection_close(connection, ECONNREFUSED if result == -ECONNRESET else -result)


cdef bint handshake_tick(Connection* connection, double elapsed) noexcept nogil:
    """Checks the handshake's timeouts. Returns whether it closed the connection."""
    if connection.handshake.purpose == FOR_STRIPE and connection.handshake.owner != NULL:
        stripe_tick(connection)
        return False
    cdef int result = client_check_link_timeout(connection, elapsed)
    if result < 0:
        connection_close(connection, -result)
    return result < 0


cdef void handshake_finish(Connection* connection) noexcept nogil:
    """Gives the link to the endpoint, and frees the handshake."""
    if connection.handshake.transport.traits & SKIFF_LINK_INSTANT:
        # Such a peer can reach our memory until it dies, whatever becomes of the network.
        keepalive_configure(connection, False)
    if connection.handshake.transport.traits & SKIFF_LINK_KEEPALIVE:
        keepalive_schedule(connection)
    if connection.ticket:
        memcpy(connection.key, connection.handshake.params.key, sizeof(connection.key))
    link_setup_hand_over(connection)
    handshake_free(connection)
    connection.parent = NULL
    connection.phase = OPEN
    connection.probing, connection.silence = False, 0


cdef void handshake_free(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake == NULL:
        return
    link_setup_drop(handshake)
    tls_free(handshake.tls)
    dial_free(connection)
    params_free(&handshake.params)
    explicit_bzero(handshake, sizeof(Handshake))
    free(handshake)
    connection.handshake = NULL
