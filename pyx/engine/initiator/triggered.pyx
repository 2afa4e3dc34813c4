"""The triggered chains that we have installed at the peer. chain/triggered_server.pyx runs them."""
from libc.errno cimport ENOMEM
from libc.stdlib cimport free
from libc.string cimport strdup

from pyx.base.errors cimport last_error
from pyx.engine.core.endpoint cimport endpoint_changed, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue, op_enqueue_urgent
from pyx.engine.core.wire cimport FRAME_CANCEL_CHAIN, MAX_ERRNO
from pyx.engine.initiator.complete cimport fail_with_peer_reason


cdef void chain_cancel(Chain* chain) noexcept nogil:
    """Queues the frame that cancels it at the peer."""
    check_locked(chain.endpoint)
    cdef Endpoint* ep = chain.endpoint
    if chain.id == 0 or chain.ended or ep.error:
        return
    # The ops ahead of it may be writes that this chain holds back.
    cdef Op* op = (op_enqueue_urgent if chain.id <= ep.initiator.chains_sent
                   else op_enqueue)(ep, FRAME_CANCEL_CHAIN)
    if op != NULL:
        op.offset = chain.id


cdef void chain_note_installed(Chain* chain, Op* op) noexcept nogil:
    """Gives it a new id, which `op` carries to the peer."""
    check_locked(chain.endpoint)
    cdef Endpoint* ep = chain.endpoint
    # If its last installation is still queued, a cancellation behind that one ends it.
    if chain.id > ep.initiator.chains_sent:
        chain_cancel(chain)
    op.remote.length = chain.id  # the id of the installation that this one replaces
    if chain.id == 0:
        chain.next_triggered, ep.initiator.triggered = ep.initiator.triggered, chain
    ep.initiator.chain_ids += 1
    op.offset = chain.id = ep.initiator.chain_ids
    chain.runs, chain.ended, chain.error = 0, False, 0


cdef void chain_forget(Chain* chain) noexcept nogil:
    """Cancels it, and takes it off the endpoint's list."""
    cdef Chain** link = &chain.endpoint.initiator.triggered
    chain_cancel(chain)
    while link[0] != chain:
        link = &link[0].next_triggered
    link[0] = chain.next_triggered


cdef bint chains_cancel_for_close(Endpoint* ep) noexcept nogil:
    """Cancels them all, behind the ops that are queued, and says whether there were any. The next
    fence ends only once the chains have seen each notified write.
    """
    check_locked(ep)
    cdef Chain* chain = ep.initiator.triggered
    cdef bint has_queued = False
    cdef Op* op
    while chain != NULL:
        op = NULL if chain.ended or ep.error else op_enqueue(ep, FRAME_CANCEL_CHAIN)
        if op != NULL:
            op.offset, op.op, has_queued = chain.id, True, True
        chain = chain.next_triggered
    return has_queued


cdef int handle_chain_status(Endpoint* ep) noexcept nogil:
    """The frame has the chain's id in `offset`, its runs in `length`, and any error in `value`."""
    cdef Chain* chain = ep.initiator.triggered
    if ep.rx_frame.header.value > MAX_ERRNO:
        return protocol_error("a malformed report on a chain")
    while chain != NULL and chain.id != ep.rx_frame.header.offset:
        chain = chain.next_triggered
    if chain == NULL or chain.ended:
        return 0
    chain.runs, chain.ended = ep.rx_frame.header.length, ep.rx_frame.header.op
    endpoint_changed(ep)
    if ep.rx_frame.header.value:
        chain.error = -fail_with_peer_reason(ep, <int>ep.rx_frame.header.value)
        free(chain.reason)
        chain.reason = strdup(last_error())
        return 0 if chain.reason != NULL else -ENOMEM
    return 0
