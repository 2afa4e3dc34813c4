"""Chains as their maker prepares and posts them."""
from libc.errno cimport EINVAL, ENXIO
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.base.fork cimport current_generation
from pyx.base.system cimport live
from pyx.engine.chain.triggered_client cimport chain_forget, chain_leave
from pyx.engine.core.endpoint cimport (
    endpoint_drop, endpoint_enter, endpoint_error, endpoint_hold, endpoint_lock, endpoint_unlock,
)
from pyx.engine.core.op cimport op_clone, op_copy_draft, op_discard, queue_finish
from pyx.engine.core.types cimport OP_RUNS_CODE, OP_STEP, Queue, Remote, queue_pop, queue_push
from pyx.engine.core.validate_call cimport LABEL_SIZE, window_label
from pyx.engine.core.wire cimport STEP_FORWARD, STEP_PLAIN, STEP_WAIT
from pyx.engine.initiator.prepare cimport draft_aim, draft_check, draft_from
from pyx.engine.pipeline.kernel_slots cimport slot_assign
from pyx.engine.submit.post cimport enqueue_step
from pyx.engine.window.remote cimport remote_for
from pyx.includes.api cimport (
    SKIFF_CHAIN, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_LISTENER_OFFSETS, SKIFF_MAX_STEPS, SKIFF_READ,
    SKIFF_WRITE, skiff_endpoint, skiff_forward, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add


cdef int chain_enter(const Chain* chain) noexcept nogil:
    if chain == NULL:
        return fail(EINVAL, "the chain is NULL")
    return endpoint_enter(<Endpoint*>chain.endpoint)


cdef public int skiff_chain_new(skiff_endpoint* endpoint, skiff_chain** out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep) if out != NULL else fail(EINVAL, "the chain needs a place")
    if result < 0:
        return result
    endpoint_unlock(ep)
    cdef Chain* chain = <Chain*>calloc(1, sizeof(Chain))
    if chain == NULL:
        return fail_memory()
    chain.endpoint = endpoint_hold(ep)
    atomic_add(&live().chains, 1)
    out[0] = <skiff_chain*>chain
    return 0


cdef int append(Chain* chain, Link* link, int result) noexcept nogil:
    """Takes over the link, unless `result` says that it is no good. Unlocks."""
    cdef Link* links = NULL
    if result == 0 and chain.count == SKIFF_MAX_STEPS:
        result = fail(EINVAL, "a chain may have %d steps; split it", SKIFF_MAX_STEPS)
    if result == 0:
        links = <Link*>realloc(chain.links, (chain.count + 1) * sizeof(Link))
        result = fail_memory() if links == NULL else 0
    if result == 0:
        link.draft.target = NULL
        links[chain.count] = link[0]
        chain.links, chain.count = links, chain.count + 1
    else:
        op_discard(&link.draft)
    endpoint_unlock(chain.endpoint)
    return result


cdef public int skiff_chain_add(skiff_chain* handle, const skiff_transfer* given) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef skiff_transfer transfer
    cdef Link link
    cdef int result = struct_import(&transfer, sizeof(transfer), given) or chain_enter(chain)
    if result < 0:
        return result
    memset(&link, 0, sizeof(link))
    if transfer.kind >= SKIFF_FENCE and transfer.kind != SKIFF_LAUNCH:
        return append(chain, &link, fail(EINVAL, "a step is a transfer on a window, or a launch"))
    return append(chain, &link, endpoint_error(chain.endpoint)
                  or draft_from(&link.draft, chain.endpoint, &transfer) or draft_check(&link.draft))


cdef int chain_check_own(Endpoint* ep, const Link* link) noexcept nogil:
    cdef Remote* window
    cdef int result = endpoint_error(ep) or remote_for(ep, link.own_window, link.step.own_offset,
                                                       &window)
    if result == 0 and (window == NULL
                        or link.step.own_offset - window.extent.offset > window.extent.length):
        return fail(ENXIO, "the peer has no window at offset %#lx", link.step.own_offset)
    return result


cdef public int skiff_chain_add_wait(skiff_chain* handle, uint64_t window,
                                     uint64_t offset) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef Link link
    cdef int result = chain_enter(chain)
    if result < 0:
        return result
    memset(&link, 0, sizeof(link))
    link.step.role, link.own_window, link.step.own_offset = STEP_WAIT, window, offset
    return append(chain, &link, chain_check_own(chain.endpoint, &link))


cdef int aim_at_third(Link* link, const skiff_forward* forward) noexcept nogil:
    cdef Endpoint* third = <Endpoint*>forward.third
    cdef char label[LABEL_SIZE]
    cdef int result = endpoint_enter(third)
    if result < 0:
        return result
    link.draft.endpoint = third
    result = endpoint_error(third) or draft_check(&link.draft)
    if result == 0 and link.draft.offset < SKIFF_LISTENER_OFFSETS:
        result = fail(EINVAL, "the node cannot reach window %s, which is ours alone; its owner "
                      "must register it with the listener",
                      window_label(&link.draft.target.extent, label))
    if snprintf(link.step.address, sizeof(link.step.address), "%s",
                forward.address if forward.address != NULL and forward.address[0]
                else <const char*>third.peer_address) >= <int>sizeof(link.step.address):
        result = fail(EINVAL, "the third party's address is too long")
    memcpy(link.step.workspace, third.workspace, sizeof(link.step.workspace))
    endpoint_unlock(third)
    return result


cdef public int skiff_chain_add_forward(skiff_chain* handle, const skiff_forward* given_forward,
                                        const skiff_transfer* given) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef skiff_forward forward
    cdef skiff_transfer transfer
    cdef Link link
    if (struct_import(&forward, sizeof(forward), given_forward) < 0
            or struct_import(&transfer, sizeof(transfer), given) < 0):
        return -EINVAL
    if transfer.kind != SKIFF_WRITE and transfer.kind != SKIFF_READ:
        return fail(EINVAL, "a forward is a write or a read")
    memset(&link, 0, sizeof(link))
    link.step.role = STEP_FORWARD
    link.own_window, link.step.own_offset = forward.window, forward.offset
    transfer.local, transfer.place = &link, NULL  # the node puts its own memory here
    cdef int result = draft_from(&link.draft, NULL, &transfer)
    if result == 0 and forward.third != NULL:
        result = aim_at_third(&link, &forward)
    result = result or chain_enter(chain)
    if result < 0:
        op_discard(&link.draft)
        return result
    return append(chain, &link, chain_check_own(chain.endpoint, &link))


cdef int prepare_step(const Link* link, Op* parent, Queue* steps) noexcept nogil:
    cdef Op draft
    cdef Op* step = NULL
    if link.step.role != STEP_PLAIN:
        return fail(EINVAL, "a chain that waits or forwards cannot be posted; leave it at the peer")
    cdef int result = op_copy_draft(&draft, &link.draft)
    draft.flags |= OP_STEP
    result = result or draft_aim(&draft) or slot_assign(parent.endpoint, &draft)
    if result == 0:
        step = op_clone(&draft)
    if step == NULL:
        op_discard(&draft)
        return result or fail_memory()
    step.parent = parent
    parent.references += 1
    parent.flags |= step.flags & OP_RUNS_CODE
    queue_push(steps, step)
    return 0


cdef int enqueue_steps(const Chain* chain, Op* parent) noexcept nogil:
    """All of them or none."""
    cdef Queue steps = Queue(NULL, NULL)
    cdef int result = 0
    cdef int at
    for at in range(chain.count):
        result = result or prepare_step(&chain.links[at], parent, &steps)
    if result < 0:
        queue_finish(&steps, result)
    while steps.head != NULL:
        enqueue_step(queue_pop(&steps))
    return result


cdef int chain_enqueue(skiff_chain* handle, Op* op) noexcept nogil:
    """Queues what goes ahead of `op`, which posts the chain or leaves it."""
    cdef Chain* chain = <Chain*>handle
    if chain.endpoint != op.endpoint:
        return fail(EINVAL, "the chain was made for another endpoint")
    return enqueue_steps(chain, op) if op.kind == SKIFF_CHAIN else chain_leave(chain, op)


cdef public void skiff_chain_free(skiff_chain* handle) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef int at
    if chain == NULL or chain.endpoint.generation != current_generation():
        return
    cdef Endpoint* ep = chain.endpoint
    endpoint_lock(ep)
    chain_forget(chain)
    endpoint_unlock(ep)
    for at in range(chain.count):
        op_discard(&chain.links[at].draft)
    free(chain.links)
    free(chain.reason)
    free(chain)
    atomic_add(&live().chains, -1)
    endpoint_drop(ep)
