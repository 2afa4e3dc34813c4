"""The one-time secrets with which further sockets join a link.

After its mark, a token has the number of the room that made it, by which a door passes it on.
"""
from libc.string cimport memcpy

from pyx.base.tls cimport random_fill, secrets_match
from pyx.engine.connection.control cimport connection_unwatch, first_connection
from pyx.engine.core.types cimport TOKEN_COUNT
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


cdef int tokens_mint(Connection* connection) noexcept nogil:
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


cdef void tokens_validate(Handshake* handshake) noexcept nogil:
    handshake.live_tokens = handshake.transport.adopt != NULL
    if handshake.transport.adopt_stripe != NULL:
        handshake.live_tokens |= (1ULL << TOKEN_COUNT) - 2


cdef int take_token(Handshake* handshake, const unsigned char* shown) noexcept nogil:
    """Returns which one it was, or -1."""
    cdef int at
    for at in range(TOKEN_COUNT):
        if (handshake.live_tokens >> at & 1
                and secrets_match(handshake.tokens[at], shown, SKIFF_TOKEN_LENGTH)):
            handshake.live_tokens &= ~(1ULL << at)
            return at
    return -1


cdef Connection* token_redeem(Connection* joiner) noexcept nogil:
    """Gives the joiner's socket to the link whose token it has shown, and returns that link's
    connection, or NULL."""
    cdef Connection* owner = first_connection()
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
