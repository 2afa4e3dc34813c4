"""Posts a caller's transfer: by the fast path if that takes it, or else as a queued op."""
from libc.errno cimport EAGAIN, EINVAL
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.engine.core.counters cimport count_op
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.failure cimport failure_take
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_clone, op_count_posted, op_discard, op_push, op_release
from pyx.engine.core.references cimport endpoint_hold
from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_ENQUEUED, REPORT_TO_FENCE, REPORT_TO_OWNER, REPORT_TO_POLL,
)
from pyx.engine.initiator.issue cimport issue_ops
from pyx.engine.initiator.kernel_slots cimport slot_assign
from pyx.engine.initiator.messages cimport message_post
from pyx.engine.link.rx cimport rx_unread
from pyx.engine.link.tx cimport tx_is_ready
from pyx.engine.progress.poll_mode cimport is_in_poll_mode, poll_mode_note_call, poll_mode_note_poll
from pyx.engine.progress.progress cimport (
    drain_rx, endpoint_progress, fail_peer_gone, progress_tx, release_in_run, release_progress,
)
from pyx.engine.submit.chain_steps cimport steps_enqueue
from pyx.engine.submit.exit cimport exit_note_post
from pyx.engine.submit.fast_path cimport fast_copy, fast_direct, fast_send
from pyx.engine.submit.prepare cimport op_prepare, op_select_path
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_CHAIN, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_LEAVE, SKIFF_NOTIFY,
    SKIFF_RECV, SKIFF_SEND, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely
from pyx.memory.cuda.enqueued cimport enqueued_poll

cdef enum:
    # A write and its signal are sent at once. A longer run goes in groups, as responses come.
    MAX_EAGER_SENDS = 2
    MAX_UNSUBMITTED = 8192  # bytes


cdef int admit(Endpoint* ep, const Op* prepared) noexcept nogil:
    """Checks that the endpoint can take another op."""
    # Direct access checks nothing itself, so first learn of a closed window or a closed link.
    if atomic_get(&ep.hangup) or rx_unread(ep) > 0:
        drain_rx(ep)
    if ep.ops.posted >= ep.ops.queue_depth and not prepared.flags & SKIFF_UNBOUNDED:
        return fail(EAGAIN, "queue_depth transfers are under way; poll or fence first")
    if prepared.kind == SKIFF_RECV and ep.connected:
        return 0
    if not ep.error and atomic_get(&ep.hangup):
        return fail_peer_gone(ep)
    return endpoint_error(ep) if ep.error or not ep.connected else 0


cdef inline uint64_t confirmed_count(const Endpoint* ep) noexcept nogil:
    return ep.initiator.requests_confirmed + ep.offload.landed


cdef int eager_sends(const Endpoint* ep) noexcept nogil:
    """How many posts have been sent singly since the peer last confirmed anything."""
    return ep.submit.eager_sends if ep.submit.confirmed_at_send == confirmed_count(ep) else 0


cdef void set_eager_sends(Endpoint* ep, int count) noexcept nogil:
    ep.submit.eager_sends, ep.submit.confirmed_at_send = count, confirmed_count(ep)


cdef void send_run(Endpoint* ep) noexcept nogil:
    """In poll mode the caller also receives the responses, and its run of posts goes on."""
    poll_mode_note_poll(ep)
    endpoint_progress(ep, INLINE_BUDGET)
    if ep.initiator.requests_confirmed < ep.initiator.requests_sent:
        set_eager_sends(ep, MAX_EAGER_SENDS)


cdef bint enqueue_and_send(Endpoint* ep, Op* op) noexcept nogil:
    """Returns True for a write amid a run of posts, if it does not notify the peer."""
    cdef bint deferrable = (not ep.link.immediate and op.kind < SKIFF_FENCE
                            and not op.flags & SKIFF_AWAITED)
    cdef bint can_defer = (op.kind == SKIFF_WRITE and not op.flags & SKIFF_NOTIFY
                           and not ep.link.manual_progress and ep.link.transport.start == NULL)
    if op.kind == SKIFF_RECV or op.kind == SKIFF_SEND:
        message_post(ep, op)
    else:
        op_push(ep, op)
    if deferrable and eager_sends(ep) >= MAX_EAGER_SENDS:
        if (issue_ops(ep, INLINE_BUDGET) > 0 and tx_is_ready(ep)
                and ep.offload.started - ep.offload.submitted < MAX_UNSUBMITTED):
            return can_defer
        if can_defer and is_in_poll_mode(ep):
            send_run(ep)
            return True
    cdef uint64_t requests = ep.initiator.requests_sent
    cdef uint64_t started = ep.offload.started
    progress_tx(ep, INLINE_BUDGET)
    if deferrable and (ep.initiator.requests_sent != requests
                       or ep.offload.started > max(started, ep.offload.landed)):
        set_eager_sends(ep, eager_sends(ep) + 1)
    return deferrable and can_defer and is_in_poll_mode(ep)


cdef int submit(Endpoint* ep, Op* prepared, const skiff_transfer* with_steps, Op** request,
                bint* in_run) noexcept nogil:
    """`with_steps` is the caller's transfer if that has a chain or a batch."""
    cdef int result = admit(ep, prepared) or op_select_path(prepared) or slot_assign(ep, prepared)
    if result == 0:
        count_op(prepared)
    if result < 0 or (prepared.report != REPORT_TO_POLL and fast_direct(ep, prepared)):
        op_discard(prepared)
        return result
    cdef Op* op = op_clone(prepared)
    if op == NULL:
        op_discard(prepared)
        return fail_memory()
    result = steps_enqueue(with_steps, op) if with_steps != NULL else 0
    if result < 0:
        op_release(op)
        return result
    op_count_posted(ep)
    op.references += request != NULL
    in_run[0] = enqueue_and_send(ep, op)
    if request == NULL:
        return 0
    if op.done and op.result == 0 and op.kind != SKIFF_RECV:
        op_release(op)
    else:
        endpoint_hold(ep)
        request[0] = op
    return 0


cdef int submit_and_release(Op* prepared, const skiff_transfer* with_steps,
                            Op** request) noexcept nogil:
    cdef Endpoint* ep = prepared.endpoint
    if not ep.link.immediate:
        poll_mode_note_call(ep)
    cdef bint in_run = False
    cdef int result = submit(ep, prepared, with_steps, request, &in_run)
    if in_run:
        release_in_run(ep)
    # A caller that goes on to wait will poll the link, and release progress after that.
    elif (request == NULL or request[0] == NULL or request[0].done
          or not prepared.flags & SKIFF_AWAITED):
        release_progress(ep)
    return result


cdef int post_prepared(Op* prepared, Op** request) noexcept nogil:
    """Like post, for an op that is already prepared. It takes over what that op owns."""
    check_locked(prepared.endpoint)
    return submit_and_release(prepared, NULL, request)


cdef int catch_up(Endpoint* ep, unsigned kind) noexcept nogil:
    """Enqueued calls that a stream has reached come first, and so does the failure of one."""
    endpoint_unlock(ep)
    enqueued_poll()
    endpoint_lock(ep)
    if kind in (SKIFF_RECV, SKIFF_FENCE_PEER) or (kind == SKIFF_FENCE and not ep.error):
        return 0
    return failure_take(&ep.enqueued_failure)


cdef int post(Endpoint* ep, const skiff_transfer* given, unsigned flags, Report report,
              Op** request) noexcept nogil:
    """`request` goes with REPORT_TO_OWNER, and is not set if the transfer has already succeeded."""
    check_locked(ep)
    cdef skiff_transfer imported
    cdef const skiff_transfer* transfer = given
    cdef Op prepared
    if unlikely(given == NULL or given.size != sizeof(skiff_transfer)):
        if struct_import(&imported, sizeof(imported), given) < 0:
            return -EINVAL
        transfer = &imported
    cdef int result = catch_up(ep, transfer.kind) if unlikely(ep.has_enqueued) else 0
    if unlikely(result < 0):
        return result
    if report == REPORT_TO_OWNER and fast_copy(ep, transfer):
        return 0
    if unlikely(ep.submit.exit_state):
        exit_note_post(ep, transfer.kind)
    if report == REPORT_TO_OWNER and (flags | transfer.flags) & SKIFF_AWAITED:
        request[0] = fast_send(ep, transfer)
        if likely(request[0] != NULL):
            poll_mode_note_call(ep)
            endpoint_hold(ep)
            return 0
    result = op_prepare(&prepared, ep, transfer)
    if result < 0:
        op_discard(&prepared)
        return result
    prepared.flags |= flags
    if unlikely(ep.has_enqueued) and prepared.kind == SKIFF_FENCE:
        prepared.flags, prepared.tag = prepared.flags | OP_ENQUEUED, ep.enqueued.count
    prepared.report = (REPORT_TO_FENCE if report == REPORT_TO_POLL and prepared.flags & SKIFF_SILENT
                       else report)
    cdef bint has_steps = prepared.kind in (SKIFF_CHAIN, SKIFF_LEAVE)
    return submit_and_release(&prepared, transfer if has_steps else NULL, request)
