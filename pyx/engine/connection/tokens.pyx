"""Makes and checks the one-time secrets with which further sockets join a link.

After its first byte a token has the id of the worker that made it, by which a dispatcher routes it.
"""
from libc.string cimport memcpy

from pyx.base.tls cimport random_fill, secrets_match
from pyx.engine.connection.control cimport connection_unwatch, control_state
from pyx.engine.core.types cimport TOKEN_COUNT
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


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


cdef int take_token(Handshake* handshake, const unsigned char* received) noexcept nogil:
    """Returns which one it was, or -1."""
    cdef int at
    for at in range(TOKEN_COUNT):
        if (handshake.live_tokens >> at & 1
                and secrets_match(handshake.tokens[at], received, SKIFF_TOKEN_LENGTH)):
            handshake.live_tokens &= ~(1ULL << at)
            return at
    return -1


cdef Connection* token_redeem(Connection* joiner) noexcept nogil:
    """Gives the joiner's socket to the link whose token it has sent. Returns that link's
    connection, or NULL."""
    cdef Connection* owner = control_state().connections
    cdef int index = -1
    while owner != NULL:
        if owner.parent == joiner.parent and owner.handshake.live_tokens:
            index = take_token(owner.handshake, joiner.handshake.tokens[0])
            if index >= 0:
                break
        owner = owner.next
    if owner == NULL:
        return NULL
    connection_unwatch(joiner.socket)
    if index == 0:
        owner.handshake.transport.adopt(owner.handshake.link, joiner.socket)
    else:
        owner.handshake.transport.adopt_stripe(owner.handshake.link, index - 1, joiner.socket)
    joiner.socket = -1
    return owner
