"""An endpoint whose calls the engine carries out in this process."""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t

from forwarder.scif.base.ports cimport port_release
from forwarder.scif.core.endpoint cimport check_connected
from forwarder.scif.direct.connections cimport accept_next, change_phase, keeper_of_peer
from forwarder.scif.direct.fences cimport (
    await_mark, finish_own_transfers, finish_peer_transfers, place_mark, place_signal,
)
from forwarder.scif.direct.fused cimport compute_remotely
from forwarder.scif.direct.messages cimport move_bytes
from forwarder.scif.direct.rma cimport read_or_write
from forwarder.scif.direct.windows cimport add_window, remove_windows, windows_clear
from forwarder.scif.request cimport (
    ACCEPT, BIND, COMPARE_SWAP, CONNECT, DRAIN, FETCH_ADD, LISTEN, LOCATE, MARK, READ, RECV, REDUCE,
    REGISTER, SEND, SIGNAL, UNREGISTER, WAIT, WRITE,
)
from pyx.includes.api cimport SKIFF_FOREVER, skiff_listener_shutdown, skiff_shutdown
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock


cdef int64_t change_windows(Endpoint* endpoint, Order* order) noexcept nogil:
    pthread_mutex_lock(&endpoint.registering)
    cdef int64_t result = (add_window(endpoint, order) if order.verb == REGISTER
                           else remove_windows(endpoint, order))
    pthread_mutex_unlock(&endpoint.registering)
    return result


cdef int locate_peer(Endpoint* endpoint, Order* order) noexcept nogil:
    cdef int result = check_connected(endpoint)
    if result == 0:
        order.values[0], order.values[1] = endpoint.key[0] ^ 1, endpoint.key[1]
        order.values[2] = keeper_of_peer(endpoint)
    return result


cdef int64_t direct_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil:
    if order.verb in (READ, WRITE):
        return read_or_write(endpoint, order)
    if order.verb in (SEND, RECV):
        return move_bytes(endpoint, order)
    if order.verb == MARK:
        return place_mark(endpoint, order)
    if order.verb == WAIT:
        return await_mark(endpoint, order.flags)
    if order.verb == SIGNAL:
        return place_signal(endpoint, order)
    if order.verb in (REDUCE, FETCH_ADD, COMPARE_SWAP):
        return compute_remotely(endpoint, order)
    if order.verb in (REGISTER, UNREGISTER):
        return change_windows(endpoint, order)
    if order.verb in (BIND, LISTEN, CONNECT):
        return change_phase(endpoint, epd, order)
    if order.verb == ACCEPT:
        return accept_next(endpoint, order)
    if order.verb == LOCATE:
        return locate_peer(endpoint, order)
    if order.verb != DRAIN:
        return -EINVAL
    finish_peer_transfers(endpoint)  # the engine waits for our own, and reports their failure
    return 0


cdef void direct_end(Endpoint* endpoint) noexcept nogil:
    if endpoint.listener != NULL:
        skiff_listener_shutdown(endpoint.listener)
    if endpoint.link != NULL:
        finish_peer_transfers(endpoint)
        finish_own_transfers(endpoint)
        skiff_shutdown(endpoint.link, SKIFF_FOREVER)
    windows_clear(endpoint)
    port_release(&endpoint.port)
