"""Starts a caller's transfer."""
from libc.errno cimport EAGAIN, EINVAL
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.engine.chain.chain cimport chain_enqueue
from pyx.engine.connection.disconnect_reason cimport fail_peer_gone
from pyx.engine.connection.exit cimport exit_note_post
from pyx.engine.core.endpoint cimport endpoint_error, endpoint_hold
from pyx.engine.core.op cimport op_clone, op_discard, op_release, queue_finish
from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_BACKGROUND, OP_HAULED, REPORT_TO_FENCE, REPORT_TO_OWNER, REPORT_TO_POLL,
    queue_push,
)
from pyx.engine.initiator.issue cimport issue_ops
from pyx.engine.initiator.messages cimport deliver_messages, release_sends
from pyx.engine.initiator.prepare cimport draft_aim, draft_from
from pyx.engine.initiator.rma_copy cimport direct_step
from pyx.engine.link.tx cimport outflow_is_ready
from pyx.engine.pipeline.kernel_slots cimport slot_assign
from pyx.engine.progress.poll_mode cimport is_lapsed, lapse_note_poll, lapse_note_return
from pyx.engine.progress.progress cimport (
    pump, settle, settle_in_run, take_in, transmit, unread_bytes,
)
from pyx.engine.submit.fast_path cimport shortcut_takes
from pyx.engine.submit.small_frames cimport small_frame_send
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_COPY, SKIFF_FENCE, SKIFF_FETCH_ADD,
    SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, SKIFF_READ,
    SKIFF_RECV, SKIFF_SEND, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_chain, skiff_counters,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely

cdef enum:
    # A write and its signal leave at once. A longer run is sent in batches, as answers come.
    EAGER_FLUSHES = 2
    NATIVE_BATCH = 8192


cdef void count(skiff_counters* counters, const Op* op) noexcept nogil:
    if op.kind >= SKIFF_FENCE:
        counters.launches += op.kind == SKIFF_LAUNCH
        counters.chains += op.kind == SKIFF_CHAIN
        return
    if op.kind == SKIFF_READ:
        counters.reads += 1
        counters.bytes_read += op.remote.length
    elif op.kind == SKIFF_FETCH_ADD or op.kind == SKIFF_COMPARE_SWAP:
        counters.atomics += 1
    elif op.op == SKIFF_COPY and not op.local_type:
        counters.writes += 1
    else:
        counters.fused += 1
    if op.kind == SKIFF_WRITE:
        counters.bytes_written += op.remote.length
    counters.mapped += op.path == SKIFF_PATH_MAPPED
    counters.native += op.path == SKIFF_PATH_NATIVE
    counters.framed += op.path == SKIFF_PATH_FRAMES


cdef int admit(Endpoint* ep, const Op* draft) noexcept nogil:
    # Direct access checks nothing itself, so first hear of a closed window or a closed link.
    if atomic_get(&ep.hangup) or unread_bytes(ep) > 0:
        take_in(ep)
    if ep.posted >= ep.queue_depth and not draft.flags & SKIFF_UNBOUNDED:
        return fail(EAGAIN, "queue_depth transfers are under way; poll or fence first")
    if draft.kind == SKIFF_RECV and ep.connected:
        return 0
    if not ep.error and atomic_get(&ep.hangup):
        return fail_peer_gone(ep)
    return endpoint_error(ep) if ep.error or not ep.connected else 0


cdef bint finish_at_once(Endpoint* ep, Op* draft) noexcept nogil:
    """A small direct transfer with nothing ahead of it needs no queue and no memory."""
    if (draft.path == SKIFF_PATH_FRAMES or draft.remote.length > INLINE_BUDGET
            or ep.queue.head != NULL or ep.in_flight.head != NULL
            or draft.flags & (OP_BACKGROUND | OP_HAULED) or draft.target.needs_lock):
        return False
    if direct_step(draft, INLINE_BUDGET) < 0 or draft.path == SKIFF_PATH_FRAMES:
        return False
    if draft.flags & SKIFF_NOTIFY:
        draft.path = SKIFF_PATH_FRAMES
        return False
    return True


cdef void send_batch(Endpoint* ep) noexcept nogil:
    """On a lapsed link the poster takes the answers too, and its run goes on."""
    lapse_note_poll(ep)
    pump(ep, INLINE_BUDGET)
    if ep.requests_answered < ep.requests_sent:
        ep.outflow.unanswered_flushes = EAGER_FLUSHES


cdef bint start(Endpoint* ep, Op* op) noexcept nogil:
    """True for a write amid a run of calls, if nobody at the peer waits to hear of it."""
    cdef bint batched = not ep.instant and op.kind < SKIFF_FENCE and not op.flags & SKIFF_AWAITED
    cdef bint quiet = (op.kind == SKIFF_WRITE and not op.flags & SKIFF_NOTIFY and not ep.driven
                       and ep.transport.start == NULL)
    if op.kind == SKIFF_RECV:
        queue_push(&ep.mailbox.receives, op)
        deliver_messages(ep)
        if ep.error:
            queue_finish(&ep.mailbox.receives, -ep.error)
    elif op.kind == SKIFF_SEND:
        queue_push(&ep.mailbox.sends, op)
        release_sends(ep)
    else:
        queue_push(&ep.queue, op)
    if batched and ep.outflow.unanswered_flushes >= EAGER_FLUSHES:
        if (issue_ops(ep, INLINE_BUDGET) > 0 and outflow_is_ready(ep)
                and ep.native.started - ep.native.submitted < NATIVE_BATCH):
            return quiet
        if quiet and is_lapsed(ep):
            send_batch(ep)
            return True
    cdef uint64_t requests = ep.requests_sent
    cdef uint64_t started = ep.native.started
    transmit(ep, INLINE_BUDGET)
    ep.outflow.unanswered_flushes += batched and (
        ep.requests_sent != requests or ep.native.started > max(started, ep.native.landed))
    return batched and quiet and is_lapsed(ep)


cdef void enqueue_step(Op* step) noexcept nogil:
    count(&step.endpoint.counters, step)
    queue_push(&step.endpoint.queue, step)


cdef int submit(Endpoint* ep, Op* draft, skiff_chain* chain, Op** request,
                bint* in_run) noexcept nogil:
    cdef int result = admit(ep, draft) or draft_aim(draft) or slot_assign(ep, draft)
    if result == 0:
        count(&ep.counters, draft)
    if result < 0 or (draft.report != REPORT_TO_POLL and finish_at_once(ep, draft)):
        op_discard(draft)
        return result
    cdef Op* op = op_clone(draft)
    if op == NULL:
        op_discard(draft)
        return fail_memory()
    result = chain_enqueue(chain, op) if chain != NULL else 0
    if result < 0:
        op_release(op)
        return result
    ep.posted += 1
    op.references += request != NULL
    in_run[0] = start(ep, op)
    if request == NULL:
        return 0
    if op.done and op.result == 0 and op.kind != SKIFF_RECV:
        op_release(op)
    else:
        endpoint_hold(ep)
        request[0] = op
    return 0


cdef int submit_and_settle(Op* draft, skiff_chain* chain, Op** request) noexcept nogil:
    cdef Endpoint* ep = draft.endpoint
    if not ep.instant:
        lapse_note_return(ep)
    cdef bint in_run = False
    cdef int result = submit(ep, draft, chain, request, &in_run)
    if in_run:
        settle_in_run(ep)
    # A caller that goes on to wait will drive the link, and then settle.
    elif (request == NULL or request[0] == NULL or request[0].done
          or not draft.flags & SKIFF_AWAITED):
        settle(ep)
    return result


cdef int post_draft(Op* draft, Op** request) noexcept nogil:
    """As post, and takes over the draft."""
    return submit_and_settle(draft, NULL, request)


cdef int post(Endpoint* ep, const skiff_transfer* given, unsigned flags, Report report,
              Op** request) noexcept nogil:
    """Called with the lock. `request` goes with REPORT_TO_OWNER, and is left alone if the transfer
    has succeeded already."""
    cdef skiff_transfer imported
    cdef const skiff_transfer* transfer = given
    cdef Op draft
    if unlikely(given == NULL or given.size != sizeof(skiff_transfer)):
        if struct_import(&imported, sizeof(imported), given) < 0:
            return -EINVAL
        transfer = &imported
    if report == REPORT_TO_OWNER and shortcut_takes(ep, transfer):
        return 0
    if unlikely(ep.exit_state):
        exit_note_post(ep, transfer.kind)
    if report == REPORT_TO_OWNER and (flags | transfer.flags) & SKIFF_AWAITED:
        request[0] = small_frame_send(ep, transfer)
        if likely(request[0] != NULL):
            lapse_note_return(ep)
            endpoint_hold(ep)
            return 0
    cdef int result = draft_from(&draft, ep, transfer)
    if result < 0:
        op_discard(&draft)
        return result
    draft.flags |= flags
    draft.report = (REPORT_TO_FENCE if report == REPORT_TO_POLL and draft.flags & SKIFF_SILENT
                    else report)
    return submit_and_settle(&draft, transfer.chain if draft.kind >= SKIFF_CHAIN else NULL, request)
