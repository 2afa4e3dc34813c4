"""Lists the triggered chains that the peer has installed. chain/triggered_server.pyx runs them."""
from libc.errno cimport ENOMEM

from pyx.engine.core.endpoint cimport endpoint_changed
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue_charged
from pyx.engine.core.types cimport Op
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.wire cimport FRAME_CHAIN_STATUS
from pyx.engine.target.lock_server cimport handle_unlock
from pyx.includes.atomic cimport atomic_set


cdef void triggered_add(Endpoint* ep, Triggered* chain) noexcept nogil:
    """No request is acknowledged until triggered_started."""
    check_locked(ep)
    chain.next, ep.target.triggered = ep.target.triggered, chain
    ep.target.acks_withheld += 1


cdef void triggered_started(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    ep.target.acks_withheld -= 1


cdef void triggered_remove(Endpoint* ep, Triggered* chain) noexcept nogil:
    check_locked(ep)
    cdef Triggered** link = &ep.target.triggered
    while link[0] != chain:
        link = &link[0].next
    link[0] = chain.next
    ep.target.acks_withheld -= chain.withholds_acks


cdef void stop_chain(Endpoint* ep, Triggered* chain) noexcept nogil:
    atomic_set(&chain.stop, True)
    endpoint_changed(ep)
    if ep.conn.listener != NULL:
        waitq_wake(&ep.conn.listener.waitq)


cdef Triggered* triggered_stop(Endpoint* ep, uint64_t id) noexcept nogil:
    """Tells the chain to stop, and returns it. NULL if it has ended."""
    check_locked(ep)
    cdef Triggered* chain = ep.target.triggered if id else NULL
    while chain != NULL and chain.id != id:
        chain = chain.next
    if chain != NULL:
        stop_chain(ep, chain)
    return chain


cdef void triggered_stop_all(Endpoint* ep) noexcept nogil:
    """Also releases the peer's window lock, since the endpoint has ended."""
    check_locked(ep)
    cdef Triggered* chain = ep.target.triggered
    handle_unlock(ep)
    while chain != NULL:
        stop_chain(ep, chain)
        chain = chain.next


cdef int handle_cancel_chain(Endpoint* ep) noexcept nogil:
    """If `op` is set the peer is closing, and gets no acknowledgement until the chain has ended."""
    cdef Triggered* chain = triggered_stop(ep, ep.rx_frame.header.offset)
    if chain != NULL:
        if ep.rx_frame.header.op and chain.has_guards and not chain.withholds_acks:
            chain.withholds_acks = True
            ep.target.acks_withheld += 1
        return 0
    # It was never installed, or it has ended and the peer will ignore this status.
    cdef Op* op = op_enqueue_charged(ep, FRAME_CHAIN_STATUS)
    if op == NULL:
        return -ENOMEM
    op.offset, op.op = ep.rx_frame.header.offset, True
    return 0
