"""The list of the chains that the peer has installed here. chain/triggered_server.pyx runs them."""
from libc.errno cimport ENOMEM

from pyx.engine.core.endpoint cimport endpoint_changed
from pyx.engine.core.op cimport op_enqueue_charged
from pyx.engine.core.types cimport Op
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.wire cimport FRAME_CHAIN_STATUS
from pyx.engine.target.lock_server cimport handle_unlock
from pyx.includes.atomic cimport atomic_set


cdef void triggered_add(Endpoint* ep, Triggered* chain) noexcept nogil:
    """No request is acknowledged until triggered_started."""
    chain.next, ep.target.triggered = ep.target.triggered, chain
    ep.target.acks_withheld += 1


cdef void triggered_started(Endpoint* ep) noexcept nogil:
    ep.target.acks_withheld -= 1


cdef void triggered_remove(Endpoint* ep, Triggered* chain) noexcept nogil:
    cdef Triggered** link = &ep.target.triggered
    while link[0] != chain:
        link = &link[0].next
    link[0] = chain.next
    ep.target.acks_withheld -= chain.withholds_acks


cdef void stop(Endpoint* ep, Triggered* chain) noexcept nogil:
    atomic_set(&chain.stop, True)
    endpoint_changed(ep)
    if ep.conn.listener != NULL:
        waitq_wake(&ep.conn.listener.waitq)


cdef Triggered* triggered_stop(Endpoint* ep, uint64_t id) noexcept nogil:
    """Returns the chain, unless it has ended."""
    cdef Triggered* chain = ep.target.triggered if id else NULL
    while chain != NULL and chain.id != id:
        chain = chain.next
    if chain != NULL:
        stop(ep, chain)
    return chain


cdef int handle_cancel_chain(Endpoint* ep) noexcept nogil:
    cdef Triggered* chain = triggered_stop(ep, ep.rx_frame.header.offset)
    cdef Op* op
    if chain != NULL:
        if ep.rx_frame.header.op and chain.has_guards and not chain.withholds_acks:
            chain.withholds_acks = True
            ep.target.acks_withheld += 1
        return 0
    # It has ended, and the peer will ignore this; or it never came.
    op = op_enqueue_charged(ep, FRAME_CHAIN_STATUS)
    if op == NULL:
        return -ENOMEM
    op.offset, op.op = ep.rx_frame.header.offset, True
    return 0


cdef void triggered_stop_all(Endpoint* ep) noexcept nogil:
    cdef Triggered* chain = ep.target.triggered
    handle_unlock(ep)
    while chain != NULL:
        stop(ep, chain)
        chain = chain.next
