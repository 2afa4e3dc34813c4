"""An endpoint whose calls a gateway carries out, on its vendor's library."""
from libc.errno cimport EINPROGRESS, EINTR, ENODEV, ENOMEM, EOPNOTSUPP
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from posix.fcntl cimport F_SETFD, fcntl

from forwarder.scif.abi cimport SCIF_RMA_ORDERED
from forwarder.scif.base.checks cimport check_transfer
from forwarder.scif.common.stream cimport Wire, wire_init
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, CONNECTED, FORWARDED, LISTENING, STARTED, Board, Forwarding, Phase,
    check_connected, endpoint_release,
)
from forwarder.scif.core.table cimport table_close, table_open
from forwarder.scif.remote.blocking cimport Call, by_attempts
from forwarder.scif.remote.gateway_connect cimport gateway_dial, gateway_join
from forwarder.scif.remote.gateway_events cimport put_up_board, show_board
from forwarder.scif.remote.gateway_list cimport siblings_add, siblings_exchange, siblings_remove
from forwarder.scif.remote.gateway_windows cimport shadows_drop, shadows_register, shadows_stir
from forwarder.scif.remote.rpc cimport errand_ask, errand_transfer
from forwarder.scif.request cimport (
    ACCEPT, BIND, CHAINED, CLOSE, CONNECT, LISTEN, MARK, OPEN, PULLS, PUSHES, READ, RECV, REDUCE,
    REGISTER, SEND, SIGNAL, UNREGISTER, WAIT, WRITE, order_of,
)
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_settings_free, skiff_settings_number, skiff_shutdown,
    skiff_window_close,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock

cdef enum:
    LONGEST_DOORBELL = 256


cdef int attach(Endpoint* endpoint, const skiff_settings* settings, uint64_t ticket) noexcept nogil:
    cdef Order order = order_of(OPEN, 0)
    cdef Board* board = <Board*>calloc(1, sizeof(Board))
    cdef Forwarding* forwarding = <Forwarding*>calloc(1, sizeof(Forwarding)) if board else NULL
    if forwarding == NULL:
        free(board)
        return -ENOMEM
    board.references, forwarding.board = 1, board
    forwarding.interval = skiff_settings_number(settings, "scif_gateway_interval")
    forwarding.wire.broken = True
    endpoint.forwarding = forwarding
    siblings_add(forwarding)
    cdef int result = gateway_dial(settings, &endpoint.link) or put_up_board(endpoint, forwarding)
    if result < 0:
        return result
    pthread_mutex_lock(&forwarding.turn)
    wire_init(&forwarding.wire, endpoint.link, -1)
    order.values[0] = ticket
    result = errand_ask(&forwarding.wire, &order, NULL)
    pthread_mutex_unlock(&forwarding.turn)
    show_board(endpoint, 0)
    return -ENODEV if forwarding.wire.broken else result


cdef int open_with(skiff_settings* settings, uint64_t ticket) noexcept nogil:
    """With a ticket it is an accepted endpoint, and the settings stay its listener's."""
    cdef Endpoint* endpoint
    cdef int epd = table_open(FORWARDED, &endpoint)
    if epd < 0:
        return epd
    cdef int result = attach(endpoint, settings, ticket)
    if result < 0:
        table_close(endpoint, epd)
        return result
    if ticket:
        fcntl(epd, F_SETFD, 0)
        endpoint.phase, endpoint.linked = CONNECTED, True
    else:
        endpoint.settings = settings
    endpoint_release(endpoint)
    return epd


cdef int forwarded_open(skiff_settings* settings) noexcept nogil:
    cdef int result = gateway_join(settings) or open_with(settings, 0)
    if result < 0:
        skiff_settings_free(settings)
    return result


cdef void follow_phase(Endpoint* endpoint, int verb, int64_t result) noexcept nogil:
    cdef Phase phase = endpoint.phase
    if result >= 0:
        phase = BOUND if verb == BIND else LISTENING if verb == LISTEN else CONNECTED
    elif verb == CONNECT and result == -EINPROGRESS:
        phase = STARTED
    elif verb == CONNECT and phase == STARTED and result != -ENODEV:
        phase = BOUND
    pthread_mutex_lock(&endpoint.lock)
    if endpoint.phase != CLOSED:
        endpoint.phase = phase
    pthread_mutex_unlock(&endpoint.lock)
    atomic_set(&endpoint.linked, phase == CONNECTED)


cdef int exchanges_of(const Order* order) noexcept nogil:
    if order.verb in (READ, WRITE):  # a short one may be a doorbell, or a look at one
        if order.length > LONGEST_DOORBELL and not order.flags & SCIF_RMA_ORDERED:
            return 0
        return PUSHES if order.verb == WRITE else PULLS
    if order.verb == SIGNAL:
        return PUSHES | PULLS
    if order.verb == MARK or (order.verb == SEND and not order.traits & CHAINED):
        return PUSHES
    return PULLS if order.verb in (RECV, WAIT, UNREGISTER, CLOSE) else 0


cdef int64_t forward(Endpoint* endpoint, Forwarding* forwarding, Order* order) noexcept nogil:
    if order.verb in (READ, WRITE):
        return (check_connected(endpoint) or check_transfer(order)
                or errand_transfer(&forwarding.wire, order, forwarding.shadows))
    if order.verb == REGISTER:
        return shadows_register(endpoint, forwarding, order)
    order.traits |= exchanges_of(order)
    cdef int64_t result = errand_ask(&forwarding.wire, order, forwarding.shadows)
    if order.verb in (BIND, LISTEN, CONNECT):
        follow_phase(endpoint, order.verb, result)
    elif order.verb == UNREGISTER and result == 0:
        shadows_drop(forwarding, order.remote, order.length)
    elif order.verb == ACCEPT and result == 0:
        result = order.values[1] = open_with(endpoint.settings, order.values[1])
    return min(result, 0) if order.verb == ACCEPT else result


cdef int64_t attempt(Endpoint* endpoint, Wire* wire, Order* order) noexcept nogil:
    cdef Forwarding* forwarding = endpoint.forwarding
    cdef int64_t result = -EINTR
    pthread_mutex_lock(&forwarding.turn)
    if atomic_get(&endpoint.phase) != CLOSED:
        result = forward(endpoint, forwarding, order)
        result = -ENODEV if wire.broken or (result < 0 and forwarding.lost) else result
        show_board(endpoint, SKIFF_ENDED if wire.broken else 0)
        shadows_stir(forwarding)
    pthread_mutex_unlock(&forwarding.turn)
    return result


cdef int64_t forwarded_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil:
    cdef Forwarding* forwarding = endpoint.forwarding
    cdef int exchanges = exchanges_of(order)
    # Any order but a transfer takes its own endpoint's changes along.
    cdef Forwarding* spared = NULL if order.verb in (READ, WRITE) else forwarding
    if order.verb >= REDUCE or order.type:
        return -EOPNOTSUPP
    if forwarding == NULL:
        return -ENODEV
    if exchanges & PUSHES:
        siblings_exchange(spared, PUSHES)
    cdef int64_t result = by_attempts(Call(endpoint, epd, &forwarding.wire, attempt), order)
    if exchanges & PULLS and (result != 0 or order.verb != RECV):
        siblings_exchange(spared, PULLS)
    return result


cdef void forwarded_end(Endpoint* endpoint) noexcept nogil:
    cdef Forwarding* forwarding = endpoint.forwarding
    cdef Order order = order_of(CLOSE, 0)
    if forwarding == NULL:
        return
    siblings_remove(forwarding)
    pthread_mutex_lock(&forwarding.turn)
    forward(endpoint, forwarding, &order)
    shadows_drop(forwarding, 0, <uint64_t>-1)
    pthread_mutex_unlock(&forwarding.turn)
    skiff_shutdown(endpoint.link, SKIFF_FOREVER)
    skiff_window_close(forwarding.board_window)
