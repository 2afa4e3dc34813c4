"""The windows of a forwarded endpoint, and the timer that carries changes while no call does."""
from libc.errno cimport ENOMEM
from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.base.checks cimport check_register
from forwarder.scif.common.shadow cimport (
    Shadow, changes_give, changes_take, shadow_free, shadow_new, shadow_unlist,
)
from forwarder.scif.common.stream cimport wire_get_reply, wire_put
from forwarder.scif.core.endpoint cimport check_connected, endpoint_release
from forwarder.scif.memory.pages cimport Pages, pages_of, pages_unpin
from forwarder.scif.remote.gateway_events cimport show_board, wake_timer
from forwarder.scif.remote.rpc cimport errand_ask
from forwarder.scif.request cimport EXCHANGE, PULLS, PUSHES, order_of
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport POLLHUP, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, now, thread_spawn

cdef enum:
    BYTES_AN_INTERVAL = 256 << 10  # comparing them takes about a twentieth of the default one
    BUSY_TICKS = 100
    IDLE_INTERVALS = 20


cdef bint exchange(Forwarding* forwarding) noexcept nogil:
    cdef Order order = order_of(EXCHANGE, 0)
    order.traits = PUSHES | PULLS
    wire_put(&forwarding.wire, &order, sizeof(order))
    cdef bint pushed = changes_give(&forwarding.wire, forwarding.shadows, 0)
    wire_get_reply(&forwarding.wire, &order)
    return changes_take(&forwarding.wire, forwarding.shadows, SCIF_PROT_WRITE) or pushed


cdef double pause_of(const Forwarding* forwarding) noexcept nogil:
    cdef uint64_t least = IDLE_INTERVALS if forwarding.idle_ticks == BUSY_TICKS else 1
    return forwarding.interval * max(forwarding.shadowed // BYTES_AN_INTERVAL, least)


cdef void* tick(void* held) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>held
    cdef Forwarding* forwarding = endpoint.forwarding
    cdef double last = now(), due
    cdef int stirs
    cdef bint parting
    pthread_mutex_lock(&forwarding.turn)
    while forwarding.shadows != NULL and not forwarding.wire.broken:
        due, stirs = last + pause_of(forwarding), atomic_get(&forwarding.stirs)
        parting = atomic_get(&forwarding.board.events) & POLLHUP and not forwarding.drained
        if now() < due and not parting:
            pthread_mutex_unlock(&forwarding.turn)
            futex_wait(&forwarding.stirs, stirs, due)
            pthread_mutex_lock(&forwarding.turn)
            continue
        forwarding.idle_ticks = 0 if exchange(forwarding) else min(forwarding.idle_ticks + 1,
                                                                   BUSY_TICKS)
        last = now()
        if parting:
            atomic_set(&forwarding.drained, True)
            show_board(endpoint, 0)
    forwarding.ticking = False
    pthread_mutex_unlock(&forwarding.turn)
    endpoint_release(endpoint)
    return NULL


cdef void shadows_stir(Forwarding* forwarding) noexcept nogil:
    if forwarding.idle_ticks == BUSY_TICKS:
        wake_timer(forwarding)
    forwarding.idle_ticks = 0


cdef int start_timer(Endpoint* endpoint, Forwarding* forwarding) noexcept nogil:
    if not forwarding.ticking:
        atomic_add(&endpoint.references, 1)
        forwarding.ticking = thread_spawn("scif-shadow", tick, endpoint) == 0
        atomic_add(&endpoint.references, 0 if forwarding.ticking else -1)
    return 0 if forwarding.ticking else -ENOMEM


cdef void discard(Shadow* shadow) noexcept nogil:
    pages_unpin(<Pages*>shadow.pages)
    shadow_free(shadow)


cdef int64_t shadows_register(Endpoint* endpoint, Forwarding* forwarding,
                              Order* order) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int64_t result = (check_register(order) or check_connected(endpoint)
                           or start_timer(endpoint, forwarding) or pages_of(order, &pages))
    if result < 0:
        return result
    cdef Shadow* shadow = shadow_new(pages.memory, order.length, order.op)
    if shadow == NULL:
        pages_unpin(pages)
        return -ENOMEM
    shadow.pages = pages
    order.traits, order.local = PUSHES, 0
    result = errand_ask(&forwarding.wire, order, shadow)
    if result < 0:
        discard(shadow)
        return result
    shadow.offset, shadow.next, forwarding.shadows = result, forwarding.shadows, shadow
    forwarding.shadowed += shadow.length
    return result


cdef void shadows_drop(Forwarding* forwarding, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Shadow* shadow = shadow_unlist(&forwarding.shadows, offset, length)
    while shadow != NULL:
        forwarding.shadowed -= shadow.length
        discard(shadow)
        shadow = shadow_unlist(&forwarding.shadows, offset, length)
    wake_timer(forwarding)
