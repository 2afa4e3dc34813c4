"""Takes a socket as far as TLS, or hands it to the link whose token it shows."""
from libc.errno cimport EAGAIN, ECONNREFUSED, ECONNRESET, ENOMEM, EPROTO, errno
from libc.stdlib cimport free

from pyx.api cimport skiff_settings_get
from pyx.engine.connection cimport (
    DIALLING, JOINING, OPEN, PARLEYING, SECURING, SNIFFING, Handshake,
)
from pyx.engine.control cimport connection_close, connection_unwatch, control_keep_alive
from pyx.engine.dial cimport dial_advance, dial_free
from pyx.engine.door cimport door_knock
from pyx.engine.errors cimport fail
from pyx.engine.liveness cimport liveness_keep_alive
from pyx.engine.negotiate cimport (
    drop_link, give_up_if_late, hand_over_link, negotiate, propose_next, terms_of,
)
from pyx.engine.terms cimport terms_free
from pyx.engine.tls cimport medium_of_socket, tls_free, tls_handshake, tls_new
from pyx.engine.tokens cimport TOKEN_MARK, token_redeem, token_room
from pyx.linux cimport EKEYREJECTED, MSG_PEEK, recv
from transports.contract cimport SKIFF_LINK_INSTANT, SKIFF_LINK_KEEPALIVE, SKIFF_TOKEN_LENGTH

cdef enum:
    TLS_HANDSHAKE_RECORD = 0x16


cdef int handshake_start_tls(Connection* connection) noexcept nogil:
    connection.handshake.tls = tls_new(medium_of_socket(connection.socket),
                                       terms_of(connection).key, connection.parent != NULL)
    connection.phase = SECURING
    return 0 if connection.handshake.tls != NULL else -ENOMEM


cdef int receive(Connection* connection, void* data, size_t length, int flags) noexcept nogil:
    cdef ssize_t count = recv(connection.socket, data, length, flags)
    if count > 0:
        return count
    return -EAGAIN if count < 0 and errno == EAGAIN else fail(ECONNRESET, "it has hung up")


cdef int sniff(Connection* connection) noexcept nogil:
    cdef char first
    cdef int result = receive(connection, &first, 1, MSG_PEEK)
    if result < 0:
        return result
    if first == TLS_HANDSHAKE_RECORD:
        return handshake_start_tls(connection)
    connection.phase = JOINING
    return 0 if first == TOKEN_MARK else fail(EPROTO, "it is not a Skiff client")


cdef int join(Connection* connection) noexcept nogil:
    cdef Handshake* joiner = connection.handshake
    cdef int count
    while joiner.received < SKIFF_TOKEN_LENGTH:
        count = receive(connection, &joiner.tokens[0][0] + joiner.received,
                        SKIFF_TOKEN_LENGTH - joiner.received, 0)
        if count < 0:
            return count
        joiner.received += count
    if connection.parent.role.door and token_room(joiner.tokens[0]) != 0:
        connection_unwatch(connection.socket)
        door_knock(connection)
        return -EAGAIN
    cdef Connection* owner = token_redeem(connection)
    if owner == NULL:
        return fail(EKEYREJECTED, "its token is unknown, or has been used")
    connection_close(connection, 0)
    handshake_advance(owner)
    return -EAGAIN


cdef int secure(Connection* connection) noexcept nogil:
    cdef const char* key_file
    cdef int result = tls_handshake(connection.handshake.tls)
    if result == -EKEYREJECTED and connection.parent == NULL:
        key_file = skiff_settings_get(terms_of(connection).settings, "key_file")
        return fail(EKEYREJECTED, "its key is not the one in %s; copy the listener's key file "
                    "(its key_file setting, by default ~/.config/skiff/key) to %s here",
                    key_file, key_file)
    if result < 0:
        return result
    connection.phase = PARLEYING
    liveness_keep_alive(connection, True)
    return propose_next(connection) if connection.parent == NULL else 0


cdef void handshake_advance(Connection* connection) noexcept nogil:
    cdef int result = 0
    while result == 0 and connection.phase <= PARLEYING:
        if connection.phase == DIALLING:
            result = dial_advance(connection) or handshake_start_tls(connection)
        elif connection.phase == SNIFFING:
            result = sniff(connection)
        elif connection.phase == JOINING:
            result = join(connection)
        elif connection.phase == SECURING:
            result = secure(connection)
        else:
            result = negotiate(connection)
    if result in (-ECONNRESET, -EPROTO) and connection.handshake.redirected:
        result = fail(ECONNREFUSED, "the daemon's worker ended during the handshake; the daemon's "
                      "log says why")
    if result < 0 and result != -EAGAIN:
        # A listener that closes mid-way has refused us, as it would have a moment earlier.
        connection_close(connection, ECONNREFUSED if result == -ECONNRESET else -result)


cdef bint handshake_tick(Connection* connection, double elapsed) noexcept nogil:
    """Returns whether that was the end of the connection."""
    cdef int result = give_up_if_late(connection, elapsed)
    if result < 0:
        connection_close(connection, -result)
    return result < 0


cdef void handshake_conclude(Connection* connection) noexcept nogil:
    if connection.handshake.transport.traits & SKIFF_LINK_INSTANT:
        # Such a peer can reach our memory until it dies, whatever becomes of the network.
        liveness_keep_alive(connection, False)
    if connection.handshake.transport.traits & SKIFF_LINK_KEEPALIVE:
        control_keep_alive(connection)
    hand_over_link(connection)
    handshake_free(connection)
    connection.parent = NULL
    connection.phase = OPEN
    connection.probing, connection.silence = False, 0


cdef void handshake_free(Connection* connection) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    if handshake == NULL:
        return
    drop_link(handshake)
    tls_free(handshake.tls)
    dial_free(connection)
    terms_free(&handshake.terms)
    free(handshake)
    connection.handshake = NULL
