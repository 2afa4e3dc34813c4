"""Turns a chain or a batch into ops: one per step, or one that installs a chain at the peer."""
from libc.errno cimport EINVAL, ENXIO
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.batch.plan cimport batch_plan
from pyx.engine.core.counters cimport count_op
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.frame_codec cimport header_ext_write, layout_write, request_frame
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_clone, op_copy_prepared, op_discard, op_push, queue_finish
from pyx.engine.core.types cimport (
    OP_ENQUEUED, OP_RUNS_CODE, OP_STEP, Batch, Chain, Queue, RemoteWindow, queue_pop, queue_push,
)
from pyx.engine.core.wire cimport FRAME_CALL, MAX_HEADER_EXT, STEP_PLAIN, STEP_WAIT, StepSpec
from pyx.engine.initiator.kernel_slots cimport slot_assign, slots_check
from pyx.engine.initiator.triggered cimport chain_note_installed
from pyx.engine.submit.prepare cimport op_check, op_select_path
from pyx.engine.window.remote cimport remote_find
from pyx.includes.api cimport (
    SKIFF_BATCH, SKIFF_LAUNCH, SKIFF_LEAVE, SKIFF_NOTIFY, SKIFF_NO_STREAM, SKIFF_TAGGED,
    SKIFF_WRITE,
)


cdef int chain_check_peer_window(Endpoint* ep, const ChainStep* step) noexcept nogil:
    """Checks the peer's window that a triggered step waits on, or forwards from or to."""
    check_locked(ep)
    cdef RemoteWindow* window
    cdef int result = endpoint_error(ep) or remote_find(ep, step.own_window, step.spec.own_offset,
                                                        &window)
    if result == 0 and (window == NULL
                        or step.spec.own_offset - window.info.offset > window.info.length):
        return fail(ENXIO, "the peer has no window at offset %#lx", step.spec.own_offset)
    return result


cdef int prepare_step(const Op* step, Op* parent, Queue* ops) noexcept nogil:
    cdef Op prepared
    cdef int result = op_copy_prepared(&prepared, step)
    prepared.flags |= OP_STEP
    prepared.tag_count = 0
    if parent.flags & OP_ENQUEUED:
        prepared.flags, prepared.stream = prepared.flags | OP_ENQUEUED, SKIFF_NO_STREAM
    result = result or op_select_path(&prepared) or slot_assign(parent.endpoint, &prepared)
    cdef Op* op = op_clone(&prepared) if result == 0 else NULL
    if op == NULL:
        op_discard(&prepared)
        return result or fail_memory()
    op.parent = parent
    parent.references += 1
    parent.flags |= op.flags & OP_RUNS_CODE
    queue_push(ops, op)
    ops.head.tag_count += op.flags & SKIFF_TAGGED != 0
    return 0


cdef int prepare_plan(const BatchPlan* plan, size_t first, Op* parent, Queue* ops) noexcept nogil:
    cdef size_t at
    cdef int result = 0
    for at in range(first, plan.count):
        result = result or prepare_step(&plan.steps[at], parent, ops)
    return result


cdef int prepare_chain(const Chain* chain, Op* parent, Queue* ops) noexcept nogil:
    cdef int at, result = 0
    for at in range(chain.count):
        step = &chain.steps[at]
        if step.spec.role != STEP_PLAIN:
            return fail(EINVAL, "a chain that waits or forwards cannot be posted; leave it at the "
                        "peer")
        result = (prepare_plan(step.plan, 0, parent, ops) if step.plan != NULL
                  else prepare_step(&step.prepared, parent, ops))
        if result < 0:
            break
    return result


cdef int enqueue_all(Queue* ops, Endpoint* ep, int result) noexcept nogil:
    """Queues all of the steps, or none if `result` is an error."""
    result = result or slots_check(ep, ops.head)
    if result < 0:
        queue_finish(ops, result)
    while ops.head != NULL:
        count_op(ops.head)
        op_push(ep, queue_pop(ops))
    return result


cdef int check_for_trigger(Endpoint* ep, ChainStep* step, int position) noexcept nogil:
    """Checks that the step can be part of a triggered chain."""
    cdef Op* prepared = &step.prepared
    if position == 0 and step.spec.role != STEP_WAIT:
        return fail(EINVAL, "a chain that is left must start by waiting for a notification")
    if step.spec.role != STEP_PLAIN:
        return chain_check_peer_window(ep, step) or slot_assign(ep, prepared)
    cdef bint is_empty_write = prepared.kind == SKIFF_WRITE and prepared.remote.length == 0
    if prepared.kind != SKIFF_LAUNCH and not (is_empty_write and prepared.flags & SKIFF_NOTIFY):
        return fail(EINVAL, "step %d of the chain uses our own memory, which a triggered chain "
                    "cannot; only wait, launch, notify and forward can", position + 1)
    return op_check(prepared) or slot_assign(ep, prepared)


cdef size_t step_write(ChainStep* step, char* out, size_t start) noexcept nogil:
    """Serialises the step at `start`, and returns its end. With `out` NULL it only measures."""
    cdef const Op* prepared = &step.prepared
    cdef size_t ext = layout_write(prepared.local.layout, out, start + sizeof(StepSpec))
    step.spec.frame = request_frame(prepared)
    step.spec.is_tagged, step.spec.tag = prepared.flags & SKIFF_TAGGED != 0, prepared.tag
    cdef size_t end = (header_ext_write(prepared, NULL, out, ext)
                       if step.spec.frame.flags & FRAME_CALL
                       else layout_write(prepared.remote.layout, out, ext))
    step.spec.own_layout_size, step.spec.frame.ext = ext - start - sizeof(StepSpec), end - ext
    if out != NULL:
        memcpy(out + start, &step.spec, sizeof(StepSpec))
    return end


cdef int chain_install(Chain* chain, Op* op) noexcept nogil:
    """Makes `op` the request that installs the chain at the peer."""
    cdef Endpoint* ep = chain.endpoint
    cdef size_t size = 0
    cdef int result = 0 if chain.count else fail(EINVAL, "an empty chain cannot be left")
    cdef int at
    for at in range(chain.count):
        result = result or check_for_trigger(ep, &chain.steps[at], at)
        size = step_write(&chain.steps[at], NULL, size)
    if result < 0 or size > MAX_HEADER_EXT:
        return result or fail(EINVAL, "the chain's layouts are too large to be left; split it")
    op.ext = <char*>malloc(size)
    if op.ext == NULL:
        return fail_memory()
    for at in range(chain.count):
        op.ext_size = step_write(&chain.steps[at], op.ext, op.ext_size)
    chain_note_installed(chain, op)
    return endpoint_error(ep)


cdef int plan_for(Endpoint* ep, skiff_batch* handle, BatchPlan** plan) noexcept nogil:
    cdef Batch* batch = <Batch*>handle
    if batch == NULL or batch.endpoint != ep:
        return fail(EINVAL, "the batch is NULL, or was made for another endpoint")
    cdef int result = batch_plan(batch)
    plan[0] = batch.plan
    return result


cdef int plan_enqueue(const BatchPlan* plan, size_t first, Op* parent) noexcept nogil:
    cdef Queue ops = Queue(NULL, NULL)
    return enqueue_all(&ops, parent.endpoint, prepare_plan(plan, first, parent, &ops))


cdef int steps_enqueue(const skiff_transfer* transfer, Op* op) noexcept nogil:
    """Queues what must go ahead of `op`, which posts a chain or a batch, or installs a chain."""
    cdef Endpoint* ep = op.endpoint
    cdef Chain* chain = <Chain*>transfer.chain
    cdef BatchPlan* plan = NULL
    cdef Queue ops = Queue(NULL, NULL)
    check_locked(ep)
    if transfer.kind == SKIFF_BATCH:
        return plan_for(ep, transfer.batch, &plan) or plan_enqueue(plan, 0, op)
    if chain.endpoint != ep:
        return fail(EINVAL, "the chain was made for another endpoint")
    if op.kind == SKIFF_LEAVE:
        return chain_install(chain, op)
    return enqueue_all(&ops, ep, prepare_chain(chain, op, &ops))
