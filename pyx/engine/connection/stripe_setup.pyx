"""Opens a link's stripes, its further TCP streams, before its first large payload is sent.

The client dials them all at once. Each sends the link's token, starts TLS with a key that only this
link's two sides have, and sends its number. When all have been accepted or have failed, a frame
tells the listener which ones to use. Behind a load balancer that may be none.
"""
from libc.errno cimport EAGAIN, ECONNREFUSED, ECONNRESET
from libc.stdint cimport uint32_t, uint8_t
from libc.string cimport memcpy, strcpy

from pyx.base.errors cimport fail, last_error
from pyx.base.log cimport LOG_WARNING, log_write
from pyx.base.tls cimport secrets_match, tls_derive_key, tls_read, tls_write
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.control cimport control_state
from pyx.engine.connection.handshake cimport handshake_dial_again, socket_receive
from pyx.engine.connection.link_setup cimport socket_link_encrypt, socket_link_open
from pyx.engine.connection.message cimport stripes_affordable
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport CONTROL_ACCEPT, Hello
from pyx.engine.core.types cimport (
    FOR_STRIPE, OPEN, STRIPES_DECIDED, STRIPES_DIALLING, Handshake, StripePlan,
)
from pyx.engine.link.link cimport stripes_begin_dialling, stripes_report
from pyx.engine.link.mux cimport mux_add_stripe
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport AF_UNIX, MSG_NOSIGNAL, retried, send
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport SKIFF_MAX_STRIPES, SKIFF_TOKEN_LENGTH

cdef const uint32_t MAX_PLAIN = 8
cdef const uint32_t MAX_ENCRYPTED = 16  # an encrypted stream is limited by the speed of one core

# The first payload waits this many seconds for them, plus three times what the handshake took.
cdef const double MIN_STRIPE_WAIT = 0.5


cdef uint32_t agreed_count(const Hello* ours, const Hello* theirs, bint encrypted) noexcept nogil:
    cdef uint32_t cores = min(ours.cores, theirs.cores)
    # Sending costs more than receiving, so even two cores are kept busier by two streams.
    cdef uint32_t by_cores = cores // 2 if cores > 3 else min(cores, <uint32_t>2)
    cdef uint32_t usual = min(cores, MAX_ENCRYPTED) if encrypted else min(by_cores, MAX_PLAIN)
    cdef uint32_t asked = min(ours.streams, theirs.streams) or ours.streams or theirs.streams
    count = min(asked or usual, ours.max_stripes, theirs.max_stripes, <uint32_t>SKIFF_MAX_STRIPES)
    return count if count > 1 else 0


cdef int stripes_plan(Connection* owner, const unsigned char* token) noexcept nogil:
    """Notes what dialling the stripes will need, since the handshake is about to be freed."""
    cdef Handshake* handshake = owner.handshake
    cdef StripePlan* plan = &owner.stripes
    if handshake.peer.ss_family != AF_UNIX:
        plan.count = agreed_count(&handshake.ours, &handshake.theirs, handshake.encrypted)
    plan.transport, plan.encrypted = handshake.transport, handshake.encrypted
    plan.max_wait = MIN_STRIPE_WAIT + 3 * (now() - handshake.connected_at)
    memcpy(plan.token, token, SKIFF_TOKEN_LENGTH)
    return tls_derive_key(handshake.tls, token, SKIFF_TOKEN_LENGTH, plan.key)


# The client's part

cdef void stripe_tick(Connection* stripe) noexcept nogil:
    """Lets the payload go without the stripes if they are late."""
    cdef Connection* owner = stripe.handshake.owner
    if (stripe.parent == NULL and now() > owner.stripes.late_at
            and atomic_get(&owner.endpoint.link.stripe_state) == STRIPES_DIALLING):
        stripes_report(owner.endpoint, owner.stripes.opened, True)


cdef void stripe_dial_ended(Connection* owner, int error) noexcept nogil:
    """One stripe has opened or failed. After the last, the link is told which are open."""
    cdef StripePlan* plan = &owner.stripes
    if error:
        log_write(owner.endpoint.settings, LOG_WARNING, "a further stream to %s did not open, so "
                  "large transfers may be slower: %s", owner.endpoint.conn.peer_address,
                  last_error())
    plan.dialling -= 1
    if plan.dialling == 0:
        stripes_report(owner.endpoint, owner.stripes.opened, False)


cdef void stripes_dial_if_wanted(Connection* owner) noexcept nogil:
    cdef StripePlan* plan = &owner.stripes
    cdef Connection* stripe
    cdef uint32_t index
    cdef int result
    if owner.endpoint.conn.listener != NULL or not stripes_begin_dialling(owner.endpoint):
        return
    cdef uint32_t count = min(plan.count, stripes_affordable())
    plan.dialling, plan.late_at = 1, now() + plan.max_wait
    for index in range(count if count > 1 else 0):
        plan.dialling += 1
        result = handshake_dial_again(owner, FOR_STRIPE, plan.key, &stripe)
        if result < 0:
            stripe_dial_ended(owner, -result)
        else:
            stripe.handshake.stripe = index
    stripe_dial_ended(owner, 0)


cdef int stripe_send_token(Connection* stripe) noexcept nogil:
    if retried(send(stripe.socket, stripe.handshake.owner.stripes.token, SKIFF_TOKEN_LENGTH,
                    MSG_NOSIGNAL)) != SKIFF_TOKEN_LENGTH:
        return fail(ECONNRESET, "it has hung up")
    return 0


# The listener's part

cdef bint awaits_stripe(Connection* owner, Connection* stripe) noexcept nogil:
    return (owner.phase == OPEN and owner.stripes.count > 0
            and owner.endpoint.conn.listener == stripe.parent.listener
            and atomic_get(&owner.endpoint.link.stripe_state) != STRIPES_DECIDED
            and secrets_match(owner.stripes.token, stripe.handshake.tokens[0], SKIFF_TOKEN_LENGTH))


cdef bint stripe_join(Connection* stripe) noexcept nogil:
    """Finds the link whose token the stripe has sent."""
    cdef Handshake* handshake = stripe.handshake
    cdef Connection* owner = control_state().connections
    while owner != NULL and not awaits_stripe(owner, stripe):
        owner = owner.next
    if owner == NULL:
        return False
    if not owner.is_owner:
        owner.stripes.count = min(owner.stripes.count, stripes_affordable() + 1)
    handshake.purpose, handshake.owner, owner.is_owner = FOR_STRIPE, owner, True
    memcpy(handshake.params.key, owner.stripes.key, sizeof(handshake.params.key))
    return True


# Both

cdef int add_to_link(Connection* stripe) noexcept nogil:
    cdef Handshake* handshake = stripe.handshake
    cdef Connection* owner = handshake.owner
    handshake.transport, handshake.encrypted = owner.stripes.transport, owner.stripes.encrypted
    strcpy(handshake.transport_name, owner.endpoint.conn.transport_name)
    cdef int result = socket_link_open(stripe) or socket_link_encrypt(handshake)
    if result < 0:
        return result
    link, handshake.link = handshake.link, NULL
    if not mux_add_stripe(owner.mux, handshake.stripe, link):
        return fail(ECONNREFUSED, "its link takes no such stream")
    owner.stripes.opened |= 1U << handshake.stripe
    return 0


cdef int accept_stripe(Connection* stripe) noexcept nogil:
    cdef uint8_t index
    cdef char byte = CONTROL_ACCEPT
    cdef int result = tls_read(stripe.handshake.tls, &index, 1)
    if result < 0:
        return result
    if index >= stripe.handshake.owner.stripes.count:
        return fail(ECONNREFUSED, "there are too few descriptors for a further stream")
    stripe.handshake.stripe = index
    result = add_to_link(stripe)
    # Outside TLS, whose session is the link's now. Forging it could only end the connection.
    if result == 0:
        retried(send(stripe.socket, &byte, 1, MSG_NOSIGNAL))
    return result


cdef int await_acceptance(Connection* stripe) noexcept nogil:
    cdef Handshake* handshake = stripe.handshake
    cdef char byte = handshake.stripe
    cdef int result = 0 if handshake.linking else tls_write(handshake.tls, &byte, 1)
    handshake.linking = True
    result = result or socket_receive(stripe, &byte, 1, 0)
    if result < 0:
        return result
    return add_to_link(stripe) if byte == CONTROL_ACCEPT else protocol_error("a stripe's answer")


cdef int stripe_advance(Connection* stripe) noexcept nogil:
    """Exchanges the stripe's number and its accept status, once TLS is up."""
    cdef int result = accept_stripe(stripe) if stripe.parent != NULL else await_acceptance(stripe)
    if result == 0:
        connection_close(stripe, 0)
    return result or -EAGAIN
