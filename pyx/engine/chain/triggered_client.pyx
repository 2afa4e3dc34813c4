"""Leaves a chain at the peer, and follows it there. resident.pyx is the other side."""
from libc.errno cimport EINVAL, ENOMEM
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, strdup

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.system cimport deadline_after
from pyx.engine.chain.chain cimport Link, chain_check_own, chain_enter
from pyx.engine.core.endpoint cimport endpoint_error, endpoint_unlock, protocol_error
from pyx.engine.core.frame_codec cimport extras_write, pattern_write, request_frame
from pyx.engine.core.op cimport op_enqueue, op_owe_first
from pyx.engine.core.types cimport INLINE_BUDGET
from pyx.engine.core.wire cimport (
    FRAME_CALL, FRAME_RECALL, MAX_ERRNO, MAX_EXTRA, STEP_PLAIN, STEP_WAIT, Step,
)
from pyx.engine.initiator.complete cimport fail_as_peer_says
from pyx.engine.initiator.prepare cimport draft_check
from pyx.engine.pipeline.kernel_slots cimport slot_assign
from pyx.engine.progress.progress cimport catch_up, settle, transmit
from pyx.engine.progress.wait cimport wait_until
from pyx.includes.api cimport SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_WRITE, skiff_chain

cdef struct Goal:
    const Chain* chain
    uint64_t runs


cdef int check_for_leaving(Endpoint* ep, Link* link, int position) noexcept nogil:
    cdef Op* draft = &link.draft
    if position == 0 and link.step.role != STEP_WAIT:
        return fail(EINVAL, "a chain that is left must start by waiting for a notification")
    if link.step.role != STEP_PLAIN:
        return chain_check_own(ep, link) or slot_assign(ep, draft)
    if draft.kind != SKIFF_LAUNCH and not (draft.kind == SKIFF_WRITE and draft.remote.length == 0
                                           and draft.flags & SKIFF_NOTIFY):
        return fail(EINVAL, "step %d of the chain uses our own memory, so it cannot be left at the "
                    "peer; only wait, launch, notify and forward can", position + 1)
    return draft_check(draft) or slot_assign(ep, draft)


cdef size_t step_write(Link* link, char* out, size_t start) noexcept nogil:
    """Returns where it ends. With `out` NULL it only measures."""
    cdef const Op* draft = &link.draft
    cdef size_t extra = pattern_write(draft.local.pattern, out, start + sizeof(Step))
    link.step.frame = request_frame(draft)
    cdef size_t end = (extras_write(draft, NULL, out, extra) if link.step.frame.flags & FRAME_CALL
                       else pattern_write(draft.remote.pattern, out, extra))
    link.step.own_pattern_size, link.step.frame.extra = extra - start - sizeof(Step), end - extra
    if out != NULL:
        memcpy(out + start, &link.step, sizeof(Step))
    return end


cdef void chain_recall(Chain* chain) noexcept nogil:
    cdef Endpoint* ep = chain.endpoint
    if chain.id == 0 or chain.ended or ep.error:
        return
    # The ops ahead of it may be writes that this chain holds back.
    cdef Op* op = (op_owe_first if chain.id <= ep.chains_sent else op_enqueue)(ep, FRAME_RECALL)
    if op != NULL:
        op.offset = chain.id
        transmit(ep, INLINE_BUDGET)
        settle(ep)


cdef bint chains_recall_last(Endpoint* ep) noexcept nogil:
    """Behind all that is queued. The next fence waits until they have seen each notified write."""
    cdef Chain* chain = <Chain*>ep.chains_left
    cdef bint any = False
    cdef Op* op
    while chain != NULL:
        op = NULL if chain.ended or ep.error else op_enqueue(ep, FRAME_RECALL)
        if op != NULL:
            op.offset, op.op, any = chain.id, True, True
        chain = chain.next_left
    return any


cdef int chain_leave(Chain* chain, Op* op) noexcept nogil:
    cdef Endpoint* ep = chain.endpoint
    cdef size_t size = 0
    cdef int result = 0 if chain.count else fail(EINVAL, "an empty chain cannot be left")
    cdef int at
    for at in range(chain.count):
        result = result or check_for_leaving(ep, &chain.links[at], at)
        size = step_write(&chain.links[at], NULL, size)
    if result < 0 or size > MAX_EXTRA:
        return result or fail(EINVAL, "the chain's layouts are too large to be left; split it")
    op.extra = <char*>malloc(size)
    if op.extra == NULL:
        return fail_memory()
    for at in range(chain.count):
        op.extra_size = step_write(&chain.links[at], op.extra, op.extra_size)
    # If the last leave may not have reached the peer, a recall in its turn ends it.
    if chain.id > ep.chains_sent:
        chain_recall(chain)
    op.remote.length = chain.id  # which this one replaces
    if chain.id == 0:
        chain.next_left, ep.chains_left = <Chain*>ep.chains_left, chain
    ep.chain_ids += 1
    op.offset = chain.id = ep.chain_ids
    chain.runs, chain.ended, chain.error = 0, False, 0
    return endpoint_error(ep)


cdef int take_ran(Endpoint* ep) noexcept nogil:
    cdef Chain* chain = <Chain*>ep.chains_left
    if ep.arrival.frame.value > MAX_ERRNO:
        return protocol_error("a malformed report on a chain")
    while chain != NULL and chain.id != ep.arrival.frame.offset:
        chain = chain.next_left
    if chain == NULL or chain.ended:
        return 0
    chain.runs, chain.ended = ep.arrival.frame.length, ep.arrival.frame.op
    ep.changed = True
    if ep.arrival.frame.value:
        chain.error = -fail_as_peer_says(ep, <int>ep.arrival.frame.value)
        free(chain.reason)
        chain.reason = strdup(last_error())
        return 0 if chain.reason != NULL else -ENOMEM
    return 0


cdef bint is_reached(Endpoint* ep, void* subject) noexcept nogil:
    cdef const Goal* goal = <Goal*>subject
    return goal.chain.runs >= goal.runs or goal.chain.ended or ep.error


cdef public int64_t skiff_chain_wait(skiff_chain* handle, uint64_t times,
                                     double timeout) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef Goal goal = Goal(chain, times)
    cdef int64_t result = chain_enter(chain)
    if result < 0:
        return result
    cdef Endpoint* ep = chain.endpoint
    catch_up(ep)
    result = (wait_until(ep, is_reached, &goal, deadline_after(timeout)) if chain.id
              else fail(EINVAL, "the chain has not been left at the peer"))
    if result == 0 and chain.error and (chain.runs < times or times == 0):
        result = fail(chain.error, "%s", chain.reason)
    elif result == 0:
        result = <int64_t>chain.runs if chain.ended or chain.runs >= times else endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef public int skiff_chain_recall(skiff_chain* handle) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef int result = chain_enter(chain)
    if result == 0:
        chain_recall(chain)
        endpoint_unlock(chain.endpoint)
    return result


cdef void chain_forget(Chain* chain) noexcept nogil:
    cdef Chain** link = <Chain**>&chain.endpoint.chains_left
    if chain.id == 0:
        return
    chain_recall(chain)
    while link[0] != chain:
        link = &link[0].next_left
    link[0] = chain.next_left
