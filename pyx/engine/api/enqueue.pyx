"""Transfers in the order of a CUDA stream.

The stream itself makes plain copies on cuda-ipc, and only their notifications are posted. For all
else the stream waits, while a pool thread runs the transfer as a blocking call would.
"""
from libc.errno cimport EINVAL, ENOMEM, ESTALE
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.batch.plan cimport plan_drop
from pyx.engine.core.counters cimport count_transfer
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.failure cimport endpoint_note_enqueued, failure_keep, failure_take
from pyx.engine.core.locks cimport endpoint_enter, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_count_posted, op_new, op_push, op_release, op_round_trip
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_ENQUEUED, OP_FOLLOWS_STREAM, REPORT_TO_FENCE, REPORT_TO_OWNER, BatchPlan,
    Endpoint, EnqueuedTransfer, Op, Queue, Report,
)
from pyx.engine.initiator.enqueued_copy cimport enqueued_copy_plan
from pyx.engine.initiator.enqueued_list cimport enqueued_list_add, enqueued_list_remove, window_of
from pyx.engine.link.rx cimport rx_unread
from pyx.engine.progress.progress cimport (
    drain_rx, fail_peer_gone, progress_tx, release_progress, send_and_release,
)
from pyx.engine.submit.chain_steps cimport plan_enqueue, plan_for
from pyx.engine.submit.exit cimport exit_note_post
from pyx.engine.submit.overtake cimport overtake_waiting_ops
from pyx.engine.submit.prepare cimport op_check
from pyx.engine.submit.request cimport await_or_cancel
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_BATCH, SKIFF_CHAIN, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_MAX_TAGS,
    SKIFF_PATH_MAPPED, SKIFF_READ, SKIFF_TAGGED, SKIFF_WRITE, skiff_batch, skiff_batch_add,
    skiff_batch_free, skiff_batch_new, skiff_endpoint, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.memory.cuda.context cimport is_cuda
from pyx.memory.cuda.enqueued cimport (
    Enqueued, enqueued_drop, enqueued_finish, enqueued_init, enqueued_launch, enqueued_poll,
)
from pyx.memory.cuda.work_context cimport cuda_set_enqueuing
from pyx.memory.memory_ops cimport Device


cdef inline Op* last_queued(const Endpoint* ep) noexcept nogil:
    return <Op*>ep.ops.queue.tail if ep.ops.queue.head != NULL else NULL


cdef int check_open(Endpoint* ep) noexcept nogil:
    """Nothing else may have read of a closed window or a closed link."""
    if atomic_get(&ep.hangup) or rx_unread(ep) > 0:
        drain_rx(ep)
    if not ep.error and atomic_get(&ep.hangup):
        return fail_peer_gone(ep)
    return endpoint_error(ep)


cdef void push_ahead(Op* op, Op* last_old, Report report) noexcept nogil:
    op.report, op.done = report, False
    op.references += report == REPORT_TO_OWNER
    op_count_posted(op.endpoint)
    op_push(op.endpoint, op)
    overtake_waiting_ops(op.endpoint, last_old)


cdef int run_ahead(Op* op, Op* last_old, double timeout, bint is_interruptible) noexcept nogil:
    op.flags |= SKIFF_AWAITED
    push_ahead(op, last_old, REPORT_TO_OWNER)
    progress_tx(op.endpoint, INLINE_BUDGET)
    cdef int result = await_or_cancel(op, timeout, is_interruptible)
    op_release(op)
    return result


# When the stream has reached it

cdef int post_steps(EnqueuedTransfer* transfer) noexcept nogil:
    """Posts what the stream has left to do, and waits for that if the stream does."""
    cdef Endpoint* ep = transfer.endpoint
    cdef int result = check_open(ep)
    cdef Op* op = op_new(ep, SKIFF_CHAIN) if result == 0 else NULL
    if op == NULL:
        return result or fail_memory()
    cdef Op* last_old = last_queued(ep)
    op.flags = OP_ENQUEUED
    result = plan_enqueue(transfer.plan, transfer.copied_steps, op)
    if result < 0:
        op_release(op)
    elif transfer.call.holds_stream:
        result = run_ahead(op, last_old, transfer.timeout, False)
    else:
        push_ahead(op, last_old, REPORT_TO_FENCE)
    return result


cdef void finish_and_unlock(EnqueuedTransfer* transfer, int result) noexcept nogil:
    cdef Endpoint* ep = transfer.endpoint
    if result < 0:
        failure_keep(&ep.enqueued_failure, result, "transfer")
    if transfer.call.graph == NULL:
        enqueued_list_remove(transfer)
    if not ep.error:
        send_and_release(ep)
    endpoint_unlock(ep)
    enqueued_finish(&transfer.call)


cdef void run_for_stream(void* context, int unused) noexcept nogil:
    cdef EnqueuedTransfer* transfer = <EnqueuedTransfer*>context
    endpoint_lock(transfer.endpoint)
    finish_and_unlock(transfer, post_steps(transfer))


cdef int end_copy(EnqueuedTransfer* transfer) noexcept nogil:
    cdef const BatchPlan* plan = transfer.plan
    cdef size_t at
    for at in range(transfer.copied_steps):
        count_transfer(transfer.endpoint, plan.steps[at].kind, False, SKIFF_PATH_MAPPED,
                       plan.steps[at].remote.length)
    return post_steps(transfer) if transfer.copied_steps < plan.count else 0


cdef void reached(Enqueued* call, int result) noexcept nogil:
    cdef EnqueuedTransfer* transfer = <EnqueuedTransfer*>call
    if result == 0 and call.holds_stream:
        result = thread_pool_run(run_for_stream, transfer, 0)
        if result == 0:
            return
    endpoint_lock(transfer.endpoint)
    if result == -ESTALE:
        result = endpoint_error(transfer.endpoint) or fail(
            ESTALE, "the peer has closed the window since the call, or given it a triggered chain")
    finish_and_unlock(transfer, result or end_copy(transfer))


cdef void destroy(Enqueued* call) noexcept nogil:
    cdef EnqueuedTransfer* transfer = <EnqueuedTransfer*>call
    cdef Endpoint* ep = transfer.endpoint
    if transfer.number != 0:
        endpoint_lock(ep)
        enqueued_list_remove(transfer)
        if not ep.error:
            send_and_release(ep)
        endpoint_unlock(ep)
    plan_drop(transfer.plan)
    if transfer.release != NULL:
        transfer.release(transfer.context)
    endpoint_drop(ep)
    free(transfer)


# At the call

cdef int check_windows(const Op* step) noexcept nogil:
    cdef Op op = step[0]
    return op_check(&op)


cdef int follow_window_stream(Endpoint* ep, const Op* step, double timeout) noexcept nogil:
    """No thread of the owner's sees a copy that our stream makes. So we ask now, if the owner may
    have told us to go ahead: by offering the window, or by a message."""
    cdef uint64_t stamp = ep.mailbox.received + 1
    cdef size_t at = 0
    while window_of(step, at) != NULL and window_of(step, at).followed_at == stamp:
        at += 1
    if window_of(step, at) == NULL or not window_of(step, at).has_stream:
        return 0
    cdef Op* fence = op_round_trip(ep)
    if fence == NULL:
        return -ENOMEM
    fence.flags |= OP_FOLLOWS_STREAM
    fence.offset = window_of(step, at).info.offset
    cdef int result = (run_ahead(fence, last_queued(ep), timeout, True) or check_open(ep)
                       or check_windows(step))
    while result == 0 and window_of(step, at) != NULL:
        window_of(step, at).followed_at = stamp
        at += 1
    return result


cdef bint has_ordinary_transfer(const Queue* queue) noexcept nogil:
    cdef const Op* op = queue.head
    while op != NULL and (op.flags & OP_ENQUEUED
                          or not (op.kind < SKIFF_FENCE or op.kind == SKIFF_LAUNCH)):
        op = op.next
    return op != NULL


cdef bint must_join_queue(const EnqueuedTransfer* transfer) noexcept nogil:
    """Only the endpoint's queue can order it after posted transfers, or ask for room for tags."""
    cdef const Endpoint* ep = transfer.endpoint
    cdef uint64_t tags = (ep.initiator.tags_sent - ep.initiator.tags_taken
                          + ep.enqueued.pending_tags + transfer.tag_count)
    return transfer.call.graph == NULL and (
        has_ordinary_transfer(&ep.ops.queue) or has_ordinary_transfer(&ep.initiator.in_flight)
        or (transfer.tag_count > 0 and tags > <uint64_t>SKIFF_MAX_TAGS))


cdef int prepare(EnqueuedTransfer* transfer) noexcept nogil:
    cdef Endpoint* ep = transfer.endpoint
    cdef const BatchPlan* plan = transfer.plan
    cdef size_t at
    cdef int result = check_open(ep)
    for at in range(plan.count):
        result = result or check_windows(&plan.steps[at])
        transfer.tag_count += plan.steps[at].flags & SKIFF_TAGGED != 0
    transfer.call.holds_stream = True
    if result == 0 and not must_join_queue(transfer):
        cuda_set_enqueuing(True)
        result = enqueued_copy_plan(transfer)
        cuda_set_enqueuing(False)
    if result < 0:
        return result
    enqueued_list_add(transfer)
    for at in range(transfer.copied_steps):
        result = (result or check_windows(&plan.steps[at])
                  or follow_window_stream(ep, &plan.steps[at], transfer.timeout))
    return result


cdef Device* first_gpu(const BatchPlan* plan) noexcept nogil:
    cdef size_t at
    for at in range(plan.count):
        if is_cuda(plan.steps[at].local.device):
            return plan.steps[at].local.device
    return NULL


cdef int take_plan(EnqueuedTransfer* transfer, const skiff_transfer* given) noexcept nogil:
    """A single transfer is a batch of one."""
    cdef Endpoint* ep = transfer.endpoint
    cdef skiff_batch* own = NULL
    cdef BatchPlan* plan = NULL
    cdef int result = 0
    if given.kind != SKIFF_BATCH:
        result = skiff_batch_new(<skiff_endpoint*>ep, &own) or skiff_batch_add(own, given)
    if result == 0:
        endpoint_lock(ep)
        result = plan_for(ep, own if own != NULL else <skiff_batch*>given.batch, &plan)
        if result == -EINVAL and own != NULL:
            fail(EINVAL, "an enqueued transfer must not write the same bytes twice, or read what "
                 "it writes; name each position once")
        elif result == 0:
            transfer.plan = plan
            atomic_add(&plan.references, 1)
        endpoint_unlock(ep)
    skiff_batch_free(own)
    return result


cdef public int skiff_enqueue(skiff_endpoint* endpoint, const skiff_transfer* given, void* stream,
                              double timeout, void (*release)(void* context) noexcept nogil,
                              void* context) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef skiff_transfer imported
    cdef int result = struct_import(&imported, sizeof(imported), given) or endpoint_enter(ep)
    if result < 0:
        return result
    endpoint_note_enqueued(ep)
    if ep.submit.exit_state:
        exit_note_post(ep, imported.kind)
    endpoint_unlock(ep)
    enqueued_poll()
    if imported.kind not in (SKIFF_WRITE, SKIFF_READ, SKIFF_BATCH):
        return fail(EINVAL, "only a write, a read or a batch can be enqueued")
    result = failure_take(&ep.enqueued_failure)
    cdef EnqueuedTransfer* transfer = <EnqueuedTransfer*>calloc(1, sizeof(EnqueuedTransfer))
    if result < 0 or transfer == NULL:
        free(transfer)
        return result or fail_memory()
    transfer.endpoint, transfer.timeout = endpoint_hold(ep), timeout
    transfer.call.reached, transfer.call.destroy, transfer.call.references = reached, destroy, 1
    result = (take_plan(transfer, &imported)
              or enqueued_init(&transfer.call, first_gpu(transfer.plan), stream, ep.settings))
    if result == 0:
        endpoint_lock(ep)
        result = prepare(transfer)
        release_progress(ep)
        endpoint_unlock(ep)
    result = result or enqueued_launch(&transfer.call)
    if result == 0:
        transfer.release, transfer.context = release, context
    enqueued_drop(&transfer.call)
    return result
