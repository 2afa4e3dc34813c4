"""Turns a chain into ops: one for each step if it is posted, and one that installs it if not."""
from libc.errno cimport EINVAL, ENXIO
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.counters cimport count_op
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.frame_codec cimport extras_write, pattern_write, request_frame
from pyx.engine.core.op cimport op_clone, op_copy_draft, op_discard, op_push, queue_finish
from pyx.engine.core.types cimport (
    OP_RUNS_CODE, OP_STEP, Chain, Queue, Remote, queue_pop, queue_push,
)
from pyx.engine.core.wire cimport FRAME_CALL, MAX_EXTRA, STEP_PLAIN, STEP_WAIT, Step
from pyx.engine.initiator.kernel_slots cimport slot_assign
from pyx.engine.initiator.triggered cimport chain_note_left
from pyx.engine.submit.prepare cimport draft_aim, draft_check
from pyx.engine.window.remote cimport remote_for
from pyx.includes.api cimport SKIFF_CHAIN, SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_WRITE


cdef int chain_check_own(Endpoint* ep, const Link* link) noexcept nogil:
    cdef Remote* window
    cdef int result = endpoint_error(ep) or remote_for(ep, link.own_window, link.step.own_offset,
                                                       &window)
    if result == 0 and (window == NULL
                        or link.step.own_offset - window.extent.offset > window.extent.length):
        return fail(ENXIO, "the peer has no window at offset %#lx", link.step.own_offset)
    return result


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
        count_op(steps.head)
        op_push(parent.endpoint, queue_pop(&steps))
    return result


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
    chain_note_left(chain, op)
    return endpoint_error(ep)


cdef int chain_enqueue(skiff_chain* handle, Op* op) noexcept nogil:
    """Queues what goes ahead of `op`, which posts the chain or leaves it."""
    cdef Chain* chain = <Chain*>handle
    if chain.endpoint != op.endpoint:
        return fail(EINVAL, "the chain was made for another endpoint")
    return enqueue_steps(chain, op) if op.kind == SKIFF_CHAIN else chain_leave(chain, op)
