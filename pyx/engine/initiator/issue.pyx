"""Starts the queued ops in order, each as soon as the ordering rules allow."""
from libc.errno cimport EAGAIN
from libc.stdint cimport uint64_t

from pyx.engine.core.blocking cimport may_wait_or_stall, pass_again, pass_stall
from pyx.engine.core.failure cimport failure_take
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_fail, op_finish, op_pop, op_push, op_put_first, op_round_trip
from pyx.engine.core.tags cimport fail_too_many_tags
from pyx.engine.core.types cimport (
    NEEDS_RETRY, OP_AWAITS_ACK, OP_COUNTS_TAGS, OP_DEVICE_RMA, OP_ENQUEUED, OP_FOLLOWS_STREAM,
    OP_FOR_PEER, OP_OFFLOADED, OP_OVERLAPS, OP_SNAPSHOT, OP_STARTED, OP_STEP, OP_URGENT,
    STRIPES_DECIDED, STRIPES_LATE, queue_push,
)
from pyx.engine.core.wire cimport FRAME_FRAGMENT, FRAME_RELEASE, MAX_HEADER_EXT, MAX_OUTSTANDING
from pyx.engine.initiator.enqueued_list cimport awaits_enqueued
from pyx.engine.initiator.frames cimport frame_op, op_skip
from pyx.engine.initiator.ipc_window cimport ipc_window_defer_release
from pyx.engine.initiator.lock_client cimport lock_acquire
from pyx.engine.initiator.rma_copy cimport rma_copy_step
from pyx.engine.initiator.rma_device cimport device_rma_step
from pyx.engine.initiator.rma_offload cimport offload_advance, offload_holds_frames
from pyx.engine.link.link cimport stripes_request
from pyx.engine.link.tx cimport tx_is_ready, tx_set_blocked
from pyx.engine.pipeline.stripes cimport STRIPE_THRESHOLD
from pyx.engine.window.overlap cimport op_stage
from pyx.includes.api cimport (
    SKIFF_CHAIN, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_MAX_TAGS, SKIFF_NOTIFY, SKIFF_PATH_FRAMES,
    SKIFF_READ, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.likelihood cimport unlikely
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span, spans_may_overlap

cdef enum:
    MAX_OVERLAP_COST = 256  # about one per op in flight; a costlier check waits instead


# What an op may have to wait for

cdef bint is_device_ready(Endpoint* ep, Op* op) noexcept nogil:
    """Whether an op with a buffer on a device may start, which needs its stream's event."""
    cdef Device* device = op.local.device
    cdef int reached = device.ops.query_event(device, op.event) if op.event != NULL else 1
    if reached == 0:
        pass_stall(ep, NEEDS_RETRY)
        return False
    if op.event != NULL:
        device.ops.release_event(device, op.event)
        op.event = NULL
    if reached < 0:
        op_fail(op, reached)
        op_skip(op)
    return op.kind != SKIFF_WRITE or op.path != SKIFF_PATH_FRAMES or may_wait_or_stall(ep)


cdef inline uint64_t overlap_cost(const Span* span) noexcept nogil:
    return span.layout.start_count // 16 if span.layout != NULL else 0


cdef bint awaits_snapshot(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether the op might send bytes that an earlier snapshot read has yet to bring."""
    cdef const Op* earlier = ep.initiator.in_flight.head
    cdef uint64_t unchecked = ep.initiator.snapshot_bytes
    cdef uint64_t cost = 0
    while unchecked > 0 and earlier != NULL:
        cost += 1
        if earlier.flags & OP_SNAPSHOT:
            cost += overlap_cost(&earlier.local) + overlap_cost(&op.local)
        if cost > MAX_OVERLAP_COST and not op.flags & OP_STEP:
            return True
        if earlier.flags & OP_SNAPSHOT:
            if spans_may_overlap(&earlier.local, &op.local):
                return True
            unchecked -= earlier.local.length
        earlier = earlier.next
    return False


cdef bint awaits_responses(Endpoint* ep, Op* op) noexcept nogil:
    """Whether a snapshot that the peer has read must be sent first. The op may be a reaction to a
    request that followed that read.

    Until an op starts, `sequence` is the last of the peer's requests whose response it waits for.
    Later ones do not count, or a peer that keeps reading would starve us.
    """
    cdef Op* later = op
    while later != NULL and later.sequence == 0:
        later.sequence = ep.target.requests_applied
        later = later.next
    return ep.target.first_response.sequence <= op.sequence and not op.flags & OP_URGENT


cdef inline bint may_follow_reads(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether it changes nothing at the target, which serves it only after the reads' responses."""
    return op.kind == SKIFF_READ or (op.kind == SKIFF_FENCE_PEER and op.remote.length == 0
                                     and not ep.offload.reads)


cdef bint awaits_reads(const Endpoint* ep, const Op* op) noexcept nogil:
    # The target streams a read from its window while it goes on taking frames, so whatever could
    # change those bytes waits here. Stalling there instead could deadlock both sides.
    if ep.initiator.reads_in_flight and (ep.initiator.read_blocks_queue
                                         or not may_follow_reads(ep, op)
                                         or ep.initiator.layout_bytes > MAX_HEADER_EXT):
        return not op.flags & OP_URGENT
    return (ep.initiator.snapshot_bytes and op.kind in (SKIFF_WRITE, FRAME_FRAGMENT)
            and awaits_snapshot(ep, op))


cdef bint awaits_stripes(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether a large transfer should wait for the stripes to be connected."""
    return (op.kind in (SKIFF_WRITE, SKIFF_READ)
            and atomic_get(&ep.link.stripe_state) not in (STRIPES_DECIDED, STRIPES_LATE))


cdef int await_room_for_tags(Endpoint* ep, Op* op) noexcept nogil:
    """Refuses the op if the peer would have too many tags unread. The response to a fence has the
    present count. Returns the work done: 0 if it must wait."""
    if ep.initiator.tags_sent - ep.initiator.tags_taken + op.tag_count > <uint64_t>SKIFF_MAX_TAGS:
        if not op.flags & OP_COUNTS_TAGS:
            op.flags |= OP_COUNTS_TAGS
            return op_put_first(ep, op_round_trip(ep))
        if ep.initiator.in_flight.head != NULL:
            return 0
        op_fail(op, fail_too_many_tags())
        op_skip(op)
    op.tag_count = 0
    return 1


cdef bint try_stage(Endpoint* ep, Op* op) noexcept nogil:
    """Copies a buffer that lies in its own window. Earlier ops may change it, so they end first."""
    if ep.initiator.in_flight.head != NULL:
        return False
    op_fail(op, op_stage(op))
    if op.result < 0:
        op_skip(op)
    return True


# Starting ops

cdef int64_t fence_window_stream(Endpoint* ep, Op* op) noexcept nogil:
    """Puts a fence ahead of the op: only the target can tell when the window's stream is idle."""
    cdef Op* fence = op_round_trip(ep)
    op.flags |= OP_FOLLOWS_STREAM
    if fence != NULL:
        fence.flags |= OP_FOLLOWS_STREAM
        fence.offset, fence.parent, fence.done = op.target.info.offset, op, False
        atomic_add(&op.references, 1)
    return op_put_first(ep, fence)


cdef int64_t advance_copy(Endpoint* ep, Op* op, int64_t budget) noexcept nogil:
    """Makes the next part of a synchronous copy. A notification then follows as a frame."""
    if op.flags & OP_DEVICE_RMA and not may_wait_or_stall(ep):
        return 0
    cdef int64_t moved = (device_rma_step(op) if op.flags & OP_DEVICE_RMA
                          else rma_copy_step(op, budget))
    if moved < 0 and op.flags & OP_DEVICE_RMA:
        op_fail(op, moved)
        op_skip(op)
        return 1
    if moved < 0 or op.path == SKIFF_PATH_FRAMES or op != ep.ops.queue.head:
        return moved
    if op.moved == op.remote.length and op.flags & SKIFF_NOTIFY:
        op.path = SKIFF_PATH_FRAMES
        op.flags |= OP_AWAITS_ACK
    elif op.moved == op.remote.length:
        op_finish(op_pop(ep), 0)
    return max(moved, 1)


cdef int64_t advance_direct(Endpoint* ep, Op* op, int64_t budget) noexcept nogil:
    """Advances an op on the mapped or the native path. Returns the work done: 0 if it must wait."""
    if op.target.has_stream and not op.flags & OP_FOLLOWS_STREAM:
        return fence_window_stream(ep, op)
    if op.flags & OP_OFFLOADED:
        return offload_advance(ep, op, budget)
    return advance_copy(ep, op, budget) if ep.initiator.in_flight.head == NULL else 0


cdef void issue_track(Endpoint* ep, Op* op) noexcept nogil:
    """Puts an op that has just been framed in flight."""
    check_locked(ep)
    op.flags |= OP_STARTED
    op.sequence = ep.initiator.requests_sent
    op.tx_end = ep.offload.after_byte = ep.tx.accepted
    queue_push(&ep.initiator.peer_fences if op.kind == SKIFF_FENCE_PEER
               else &ep.initiator.in_flight, op)


cdef int64_t issue_ops(Endpoint* ep, int64_t budget) noexcept nogil:
    """Starts what may start now, and returns a measure of that work."""
    check_locked(ep)
    cdef int64_t work = 0
    cdef int64_t result
    cdef Op* op
    while ep.ops.queue.head != NULL:
        op = ep.ops.queue.head
        if (awaits_reads(ep, op)
                or (unlikely(ep.target.snapshots_held) and awaits_responses(ep, op))):
            break
        if unlikely(op.flags & OP_FOR_PEER) and op.tx_end:  # see serve.pyx's handle_fence_peer
            if ep.target.first_response != NULL and ep.target.first_response.sequence <= op.tx_end:
                break
            op.tx_end = 0
            op_push(ep, op_pop(ep))
            continue
        if unlikely(op.flags & OP_ENQUEUED) and op.kind == SKIFF_FENCE:
            if awaits_enqueued(ep, op):
                break
            op_fail(op, failure_take(&ep.enqueued_failure))
        if unlikely(op.kind == FRAME_RELEASE) and ipc_window_defer_release(ep):
            continue
        if op.result < 0 or (op.flags & OP_STEP and op.parent.result < 0):
            op_skip(op)
        elif op.local.device != NULL and not is_device_ready(ep, op):
            break
        elif unlikely(op.tag_count):
            result = await_room_for_tags(ep, op)
            if result <= 0:
                return result or work
            continue
        if unlikely(ep.windows.need_locks) and op.kind != SKIFF_CHAIN:
            result = lock_acquire(ep, op)
            if result <= 0:
                return result or work
            if op != ep.ops.queue.head:
                continue
        if unlikely(op.flags & OP_OVERLAPS) and not try_stage(ep, op):
            break
        if op.path != SKIFF_PATH_FRAMES:
            if work >= budget:
                pass_again(ep)
                break
            result = advance_direct(ep, op, budget)
            if result <= 0:
                return result or work
            work += result
            continue
        if (not tx_is_ready(ep) or offload_holds_frames(ep)
                or (ep.initiator.requests_sent - ep.initiator.requests_confirmed >= MAX_OUTSTANDING
                    and not op.flags & OP_URGENT)):
            break
        if unlikely(op.local.length >= STRIPE_THRESHOLD) and awaits_stripes(ep, op):
            result = stripes_request(ep)
            if result <= 0:
                return result or work
            continue
        result = frame_op(ep, op)
        if result == -EAGAIN:
            tx_set_blocked(ep, True)
            break
        if result < 0:
            return result
        issue_track(ep, op_pop(ep))
        work += 1
    return work
