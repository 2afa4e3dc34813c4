"""Runs a request in this process, through skiff.h."""
from libc.errno cimport EINVAL

from forwarder.scif.base.ports cimport port_release
from forwarder.scif.core.endpoint cimport check_connected
from forwarder.scif.direct.connections cimport (
    accept_next, agent_of_peer, change_state, send_or_recv,
)
from forwarder.scif.direct.fences cimport (
    fence_mark, fence_signal, fence_wait, finish_own_transfers, finish_peer_transfers,
)
from forwarder.scif.direct.rma cimport read_or_write, reduce_or_atomic
from forwarder.scif.direct.windows cimport add_window, remove_windows, windows_clear
from forwarder.scif.request cimport (
    ACCEPT, BIND, COMPARE_SWAP, CONNECT, DRAIN, FETCH_ADD, LISTEN, MARK, MMAP_KEY, READ, RECV,
    REDUCE, REGISTER, SEND, SIGNAL, UNREGISTER, WAIT, WRITE,
)
from pyx.includes.api cimport SKIFF_FOREVER, skiff_listener_shutdown, skiff_shutdown
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock


cdef int64_t change_windows(Endpoint* endpoint, Request* req) noexcept nogil:
    pthread_mutex_lock(&endpoint.register_lock)
    cdef int64_t result = (add_window(endpoint, req) if req.opcode == REGISTER
                           else remove_windows(endpoint, req))
    pthread_mutex_unlock(&endpoint.register_lock)
    return result


cdef int get_mmap_key(Endpoint* endpoint, Request* req) noexcept nogil:
    cdef int result = check_connected(endpoint)
    if result == 0:
        req.values[0], req.values[1] = endpoint.key[0] ^ 1, endpoint.key[1]
        req.values[2] = agent_of_peer(endpoint)
    return result


cdef int64_t direct_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil:
    if req.opcode in (READ, WRITE):
        return read_or_write(endpoint, req)
    if req.opcode in (SEND, RECV):
        return send_or_recv(endpoint, req)
    if req.opcode == MARK:
        return fence_mark(endpoint, req)
    if req.opcode == WAIT:
        return fence_wait(endpoint, req.flags)
    if req.opcode == SIGNAL:
        return fence_signal(endpoint, req)
    if req.opcode in (REDUCE, FETCH_ADD, COMPARE_SWAP):
        return reduce_or_atomic(endpoint, req)
    if req.opcode in (REGISTER, UNREGISTER):
        return change_windows(endpoint, req)
    if req.opcode in (BIND, LISTEN, CONNECT):
        return change_state(endpoint, epd, req)
    if req.opcode == ACCEPT:
        return accept_next(endpoint, req)
    if req.opcode == MMAP_KEY:
        return get_mmap_key(endpoint, req)
    if req.opcode != DRAIN:
        return -EINVAL
    finish_peer_transfers(endpoint)  # the engine waits for our own, and reports their failure
    return 0


cdef void direct_close(Endpoint* endpoint) noexcept nogil:
    if endpoint.listener != NULL:
        skiff_listener_shutdown(endpoint.listener)
    if endpoint.link != NULL:
        finish_peer_transfers(endpoint)
        finish_own_transfers(endpoint)
        skiff_shutdown(endpoint.link, SKIFF_FOREVER)
    windows_clear(endpoint)
    port_release(&endpoint.port)
