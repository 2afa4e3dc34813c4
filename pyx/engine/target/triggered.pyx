"""The list of the chains that the peer has installed here. chain/triggered_server.pyx runs them."""
from libc.errno cimport ENOMEM

from pyx.engine.core.endpoint cimport endpoint_changed
from pyx.engine.core.op cimport op_owe
from pyx.engine.core.types cimport Op
from pyx.engine.core.waitqueue cimport bell_ring
from pyx.engine.core.wire cimport FRAME_RAN
from pyx.engine.target.lock_server cimport take_unlock
from pyx.includes.atomic cimport atomic_set


cdef void triggered_add(Endpoint* ep, Triggered* chain) noexcept nogil:
    """No request is acknowledged until triggered_started."""
    chain.next, ep.target.residents = ep.target.residents, chain
    ep.target.answers_withheld += 1


cdef void triggered_started(Endpoint* ep) noexcept nogil:
    ep.target.answers_withheld -= 1


cdef void triggered_remove(Endpoint* ep, Triggered* chain) noexcept nogil:
    cdef Triggered** link = &ep.target.residents
    while link[0] != chain:
        link = &link[0].next
    link[0] = chain.next
    ep.target.answers_withheld -= chain.withholds_answers


cdef void stop(Endpoint* ep, Triggered* chain) noexcept nogil:
    atomic_set(&chain.stop, True)
    endpoint_changed(ep)
    if ep.conn.listener != NULL:
        bell_ring(&ep.conn.listener.bell)


cdef Triggered* triggered_stop(Endpoint* ep, uint64_t id) noexcept nogil:
    """Returns the chain, unless it has ended."""
    cdef Triggered* chain = ep.target.residents if id else NULL
    while chain != NULL and chain.id != id:
        chain = chain.next
    if chain != NULL:
        stop(ep, chain)
    return chain


cdef int take_recall(Endpoint* ep) noexcept nogil:
    cdef Triggered* chain = triggered_stop(ep, ep.arrival.frame.offset)
    cdef Op* op
    if chain != NULL:
        if ep.arrival.frame.op and chain.has_guards and not chain.withholds_answers:
            chain.withholds_answers = True
            ep.target.answers_withheld += 1
        return 0
    # It has ended, and the peer will ignore this; or it never came.
    op = op_owe(ep, FRAME_RAN)
    if op == NULL:
        return -ENOMEM
    op.offset, op.op = ep.arrival.frame.offset, True
    return 0


cdef void residents_stop(Endpoint* ep) noexcept nogil:
    cdef Triggered* chain = ep.target.residents
    take_unlock(ep)
    while chain != NULL:
        stop(ep, chain)
        chain = chain.next
