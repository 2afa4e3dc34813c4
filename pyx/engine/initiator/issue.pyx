"""The initiator's side: starts ops in the order they were issued."""
from libc.errno cimport EAGAIN, EIO
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport strlen

from pyx.base.errors cimport fail_memory
from pyx.engine.core.blocking cimport may_wait_or_stall, pass_again, pass_stall
from pyx.engine.core.counters cimport count_transfer
from pyx.engine.core.frame_codec cimport header_ext_write, request_frame
from pyx.engine.core.op cimport op_fail, op_finish, op_pop, op_push, op_put_first, op_round_trip
from pyx.engine.core.types cimport (
    INLINE_BUDGET, NEEDS_RETRY, OP_AWAITS_ACK, OP_DEVICE_RMA, OP_FOLLOWS_STREAM, OP_FOR_PEER,
    OP_OFFLOADED, OP_OVERLAPS, OP_PART, OP_SNAPSHOT, OP_SOURCE_IN_USE, OP_STAGED, OP_STARTED,
    OP_STEP, OP_URGENT, STRIPES_LATE, STRIPES_SETTLED, queue_push,
)
from pyx.engine.core.wire cimport (
    FRAME_AFTER_STREAM, FRAME_ALONE, FRAME_ANNOUNCE, FRAME_CALL, FRAME_CANCEL_CHAIN, FRAME_CHAINED,
    FRAME_CHAIN_STATUS, FRAME_DEFINE, FRAME_FENCE_PEER, FRAME_FRAGMENT, FRAME_LOCKING, FRAME_NOTIFY,
    FRAME_SNAPSHOT, FRAME_STRIPED, MAX_HEADER_EXT, MAX_OUTSTANDING, MAX_SNAPSHOT, MAX_SNAPSHOTS,
    Frame, is_request,
)
from pyx.engine.initiator.lock_client cimport lock_clear
from pyx.engine.initiator.rma_copy cimport rma_copy_step
from pyx.engine.initiator.rma_device cimport device_rma_step, ipc_export_source
from pyx.engine.initiator.rma_offload cimport offload_advance, offload_holds_frames
from pyx.engine.link.link cimport stripes_ask
from pyx.engine.link.tx cimport (
    ZERO_COPY_THRESHOLD, tx_absorb, tx_frame, tx_is_ready, tx_put, tx_set_blocked, tx_stage,
)
from pyx.engine.pipeline.ipc_source cimport ipc_source_note
from pyx.engine.pipeline.stripes cimport STRIPE_THRESHOLD, suits_stripes
from pyx.engine.window.local cimport window_announce
from pyx.engine.window.overlap cimport op_stage
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_LEAVE,
    SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_READ, SKIFF_ROUND_TRIP, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.includes.likelihood cimport unlikely
from pyx.includes.transport_api cimport SKIFF_LINK_BORROWS, SKIFF_SEND_PASSIVE
from pyx.memory.memory_ops cimport Device, IpcKey
from pyx.memory.span cimport Span, layout_size, span_is_disjoint, spans_may_overlap
from pyx.memory.stream_copy cimport STREAM_COPY_THRESHOLD

cdef enum:
    ROUND_TRIP_THRESHOLD = 8 << 20  # copying a read of this size costs more than waiting for it
    SMALL_READ = 16 << 10  # copying it aside costs little, even if nothing follows it
    MAX_COMPARED = 256  # ops in flight. A write with more ahead of it waits instead


cdef void skip(Op* op) noexcept nogil:
    """It does nothing, like the end of a chain, and so still ends in its turn."""
    op.kind, op.path = SKIFF_CHAIN, SKIFF_PATH_FRAMES
    op.flags &= ~(OP_OFFLOADED | OP_OVERLAPS)


cdef bint goes_alone(const Endpoint* ep, const Op* op) noexcept nogil:
    """Lent pages are read only as we receive them, so a later read would pass this one."""
    if not ep.link.transport.traits & SKIFF_LINK_BORROWS or op.local.length < ZERO_COPY_THRESHOLD:
        return False
    if op.flags & OP_STEP and (op.next == NULL or op.next.kind != SKIFF_READ):
        return True
    return op.flags & SKIFF_AWAITED or op.local.length >= ROUND_TRIP_THRESHOLD


cdef bint gains_by_snapshot(const Endpoint* ep, const Op* op) noexcept nogil:
    # A device's bytes are copied aside anyway, and a chain should not wait for its own read.
    if op.flags & OP_STEP or op.target.info.device or op.kernel != NULL:
        return True
    if op.flags & SKIFF_AWAITED or op.local.device != NULL:
        return False
    # A peer with direct access to the buffer could see a later op, and find the buffer unfilled.
    if ep.link.immediate or op.target.is_ours or (ep.link.transport.start != NULL
                                                  and ep.windows.local.count):
        return False
    return op.local.length <= SMALL_READ or (op.local.length < ZERO_COPY_THRESHOLD
                                             and op.next != NULL and op.next.kind < SKIFF_FENCE
                                             and op.next.kind != SKIFF_READ)


cdef unsigned way_to_read(Endpoint* ep, Op* op) noexcept nogil:
    cdef unsigned alone = FRAME_ALONE if goes_alone(ep, op) else 0
    if op.kernel == NULL and suits_stripes(ep, op.local.length) and span_is_disjoint(&op.local):
        return FRAME_STRIPED | alone
    # A snapshot is taken on arrival, so it would pass a read that is still being answered.
    if (gains_by_snapshot(ep, op) and not (ep.initiator.reads_in_flight or op.flags & OP_STAGED)
            and max(op.local.length, op.remote.length) <= MAX_SNAPSHOT
            and ep.initiator.snapshots_asked + op.local.length <= MAX_SNAPSHOTS):
        op.flags |= OP_SNAPSHOT
        ep.initiator.snapshots_asked += op.local.length
        return FRAME_SNAPSHOT
    return alone


cdef bint write_gains_by_stripes(const Endpoint* ep, const Op* op) noexcept nogil:
    """Two streams copy plain bytes faster than one only if those are not in the cache anyway."""
    if (ep.link.stripes == 2 and op.local.length < STREAM_COPY_THRESHOLD and op.local.device == NULL
            and not (ep.link.encrypted or op.op or op.local_type or op.target.info.device)):
        return False
    return span_is_disjoint(&op.remote)


cdef int way_to_write(Endpoint* ep, Op* op, Frame* frame, IpcKey* ipc_source) noexcept nogil:
    if op.local.device != NULL and ipc_export_source(op, ipc_source):
        frame.flags |= FRAME_CALL
        op.flags |= OP_SOURCE_IN_USE
        ipc_source_note(ep)
    elif op.flags & OP_PART:
        return -EIO
    elif suits_stripes(ep, op.local.length) and write_gains_by_stripes(ep, op):
        frame.flags |= FRAME_STRIPED
        op.flags |= OP_SOURCE_IN_USE
    elif op.local.device != NULL:
        return tx_stage(ep, &op.local)
    return 0


cdef int send_call(Endpoint* ep, const Op* op, Frame* frame,
                   const IpcKey* ipc_source) noexcept nogil:
    frame.ext = header_ext_write(op, ipc_source, NULL, 0)
    cdef char* ext = <char*>malloc(frame.ext)
    if ext == NULL:
        return fail_memory()
    header_ext_write(op, ipc_source, ext, 0)
    cdef int result = tx_frame(ep, frame, ext, &op.local
                               if op.kind == SKIFF_WRITE and ipc_source == NULL else NULL, 0)
    free(ext)
    return result


cdef int send_plain(Endpoint* ep, const Op* op, Frame* frame) noexcept nogil:
    cdef const void* ext = op.ext
    cdef const Span* payload = &op.local if op.kind == SKIFF_WRITE else NULL
    frame.ext = op.ext_size
    if op.flags & OP_AWAITS_ACK:
        frame.offset, frame.length, payload = op.target.info.offset, 0, NULL
    elif op.kind == SKIFF_COMPARE_SWAP:
        ext, frame.ext = &op.expected, sizeof(op.expected)
    elif op.remote.layout != NULL:
        ext, frame.ext = op.remote.layout, layout_size(op.remote.layout)
    # A write's pages are never lent: if it is cancelled, no call takes them back from a socket.
    return tx_frame(ep, frame, ext, payload, 0)


cdef int send_request(Endpoint* ep, Op* op) noexcept nogil:
    cdef Frame frame = request_frame(op)
    cdef IpcKey ipc_source
    cdef int result = 0
    if op.kind == SKIFF_READ:
        frame.flags |= way_to_read(ep, op)
        if not ep.initiator.reads_in_flight:
            ep.initiator.layouts_asked = 0
        ep.initiator.layouts_asked += (layout_size(op.remote.layout) if op.remote.layout != NULL
                                       else 0)
        ep.initiator.reads_in_flight += not op.flags & OP_SNAPSHOT
        ep.initiator.read_is_alone = frame.flags & FRAME_ALONE
    elif op.kind == SKIFF_WRITE and not op.flags & OP_AWAITS_ACK:
        result = way_to_write(ep, op, &frame, &ipc_source)
    elif op.kind == SKIFF_FENCE and op.flags & OP_FOLLOWS_STREAM:
        frame.flags |= FRAME_AFTER_STREAM
    elif op.kind == SKIFF_LEAVE:
        # Writes wait for it as for a read, since only then is it known which need a lock.
        ep.initiator.reads_in_flight, ep.initiator.read_is_alone, ep.initiator.chains_sent = 1, True, op.offset
    if result < 0:
        op_fail(op, result)
        skip(op)
        return 0
    if op.flags & OP_STEP:
        frame.flags |= FRAME_CHAINED if op.parent.flags & OP_STARTED else 0
        op.parent.flags |= OP_STARTED
    ep.initiator.requests_sent += 1
    ep.initiator.unconfirmed = ep.offload.could_overtake = False
    if not frame.flags & FRAME_CALL:
        result = send_plain(ep, op, &frame)
    elif op.flags & OP_SOURCE_IN_USE and not frame.flags & FRAME_STRIPED:
        result = send_call(ep, op, &frame, &ipc_source)
    else:
        result = send_call(ep, op, &frame, NULL)
    if frame.length > 0 or op.kind > SKIFF_FENCE or frame.flags & FRAME_AFTER_STREAM:
        ep.offload.after_request = ep.initiator.requests_sent
    if result == 0 and op.flags & OP_STEP and op.local.length <= INLINE_BUDGET:
        tx_absorb(ep)  # so that the whole chain leaves at once
    return result


cdef int send_op(Endpoint* ep, Op* op) noexcept nogil:
    cdef Frame frame = request_frame(op)
    if op.kind == SKIFF_FENCE:
        if op.flags & SKIFF_ROUND_TRIP or (ep.initiator.unconfirmed and not op.flags & OP_FOR_PEER):
            return send_request(ep, op)
        return 0
    if (op.kind == SKIFF_WRITE and op.flags & SKIFF_NOTIFY and ep.link.immediate
            and op.moved == op.remote.length and not op.flags & OP_STEP and op.kernel == NULL
            and not op.target.needs_lock):
        # The data has landed, and the owner looks at the link before it counts notifications.
        frame = Frame(FRAME_NOTIFY, 0, 0, 0, 0, op.target.info.offset, 0, 0)
        return tx_frame(ep, &frame, NULL, NULL, SKIFF_SEND_PASSIVE)
    if is_request(op.kind):
        return send_request(ep, op)
    if op.kind == SKIFF_CHAIN:
        return 0
    if op.kind == FRAME_ANNOUNCE:
        ep.offload.could_overtake = True
        return window_announce(ep, op.window)
    if op.kind == FRAME_FRAGMENT:
        ep.initiator.unconfirmed, ep.offload.could_overtake = not ep.link.immediate, True
        ep.mailbox.confirmed_by = ep.initiator.requests_sent + 1
        return tx_frame(ep, &frame, NULL, &op.local, SKIFF_SEND_PASSIVE)
    if op.kind == FRAME_DEFINE:
        frame.ext = op.kernel.definition_size
        return tx_frame(ep, &frame, op.kernel.definition, NULL, 0)
    if op.kind == FRAME_CHAIN_STATUS:
        frame.ext = strlen(op.reason) if op.reason != NULL else 0
        return tx_frame(ep, &frame, op.reason, NULL, SKIFF_SEND_PASSIVE)
    if op.kind == SKIFF_FENCE_PEER:
        frame.kind = FRAME_FENCE_PEER
    if op.kind == FRAME_CANCEL_CHAIN:
        ep.initiator.unconfirmed = True
    if op.kind == FRAME_LOCKING:  # as it is now, since these may pass each other
        frame.op = atomic_get_pointer(&op.window.guards) != NULL
    frame.ext = op.ext_size
    return tx_frame(ep, &frame, op.ext, NULL, 0)


cdef int64_t advance_direct(Endpoint* ep, Op* op, int64_t budget) noexcept nogil:
    if op.flags & OP_DEVICE_RMA and not may_wait_or_stall(ep):
        return 0
    cdef int64_t moved = device_rma_step(op) if op.flags & OP_DEVICE_RMA else rma_copy_step(op,
                                                                                            budget)
    if moved < 0 and op.flags & OP_DEVICE_RMA:
        op_fail(op, moved)
        skip(op)
        return 1
    if moved < 0 or op.path == SKIFF_PATH_FRAMES or op != ep.ops.queue.head:
        return moved
    if op.moved == op.remote.length and op.flags & SKIFF_NOTIFY:
        op.path = SKIFF_PATH_FRAMES
        op.flags |= OP_AWAITS_ACK
    elif op.moved == op.remote.length:
        op_finish(op_pop(ep), 0)
    return max(moved, 1)


cdef int64_t follow_stream(Endpoint* ep, Op* op) noexcept nogil:
    """Only the owner can tell when its own work on the window has finished."""
    cdef Op* fence = op_round_trip(ep)
    op.flags |= OP_FOLLOWS_STREAM
    if fence != NULL:
        fence.flags |= OP_FOLLOWS_STREAM
        fence.offset, fence.parent, fence.done = op.target.info.offset, op, False
        atomic_add(&op.references, 1)
    return op_put_first(ep, fence)


cdef bint is_cleared(Endpoint* ep, Op* op) noexcept nogil:
    """Whether an op with a buffer on a device may start."""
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
        skip(op)
    return op.kind != SKIFF_WRITE or op.path != SKIFF_PATH_FRAMES or may_wait_or_stall(ep)


cdef inline uint64_t comparing_cost(const Span* span) noexcept nogil:
    return span.layout.start_count // 16 if span.layout != NULL else 0


cdef bint awaits_snapshot(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether it might send bytes that an earlier read has yet to bring."""
    cdef const Op* earlier = ep.initiator.in_flight.head
    cdef uint64_t unseen = ep.initiator.snapshots_asked
    cdef uint64_t cost = 0
    while unseen > 0 and earlier != NULL:
        cost += 1
        if earlier.flags & OP_SNAPSHOT:
            cost += comparing_cost(&earlier.local) + comparing_cost(&op.local)
        if cost > MAX_COMPARED and not op.flags & OP_STEP:
            return True
        if earlier.flags & OP_SNAPSHOT:
            if spans_may_overlap(&earlier.local, &op.local):
                return True
            unseen -= earlier.local.length
        earlier = earlier.next
    return False


cdef bint awaits_responses(Endpoint* ep, Op* op) noexcept nogil:
    """The op may be a reaction to what followed the peer's snapshot, so that answer goes first.

    Until an op starts, `sequence` is the last request whose answer it waits for. Later ones do not
    count, or a peer that keeps reading would starve us.
    """
    cdef Op* later = op
    while later != NULL and later.sequence == 0:
        later.sequence = ep.target.requests_applied
        later = later.next
    return ep.target.first_response.sequence <= op.sequence and not op.flags & OP_URGENT


cdef int64_t advance_unframed(Endpoint* ep, Op* op, int64_t budget) noexcept nogil:
    if op.target.has_stream and not op.flags & OP_FOLLOWS_STREAM:
        return follow_stream(ep, op)
    if op.flags & OP_OFFLOADED:
        return offload_advance(ep, op, budget)
    return advance_direct(ep, op, budget) if ep.initiator.in_flight.head == NULL else 0


cdef inline bint may_follow_reads(const Endpoint* ep, const Op* op) noexcept nogil:
    """It changes nothing at the target, which takes it up only after their answers."""
    return op.kind == SKIFF_READ or (op.kind == SKIFF_FENCE_PEER and op.remote.length == 0
                                     and not ep.offload.reads)


cdef bint awaits_reads(const Endpoint* ep, const Op* op) noexcept nogil:
    # The target streams a read from its window while it goes on taking frames, so whatever could
    # change those bytes waits here. Stalling there instead could deadlock both sides.
    if ep.initiator.reads_in_flight and (not may_follow_reads(ep, op) or ep.initiator.read_is_alone
                                         or ep.initiator.layouts_asked > MAX_HEADER_EXT):
        return not op.flags & OP_URGENT
    return (ep.initiator.snapshots_asked and op.kind in (SKIFF_WRITE, FRAME_FRAGMENT)
            and awaits_snapshot(ep, op))


cdef bint awaits_stripes(const Endpoint* ep, const Op* op) noexcept nogil:
    return (op.kind in (SKIFF_WRITE, SKIFF_READ)
            and atomic_get(&ep.link.stripe_state) not in (STRIPES_SETTLED, STRIPES_LATE))


cdef bint is_staged(Endpoint* ep, Op* op) noexcept nogil:
    """Earlier ops may change the window in which the buffer lies, so they end first."""
    if ep.initiator.in_flight.head != NULL:
        return False
    op_fail(op, op_stage(op))
    if op.result < 0:
        skip(op)
    return True


cdef void issue_inline(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Frames a small plain read or write that has no op yet. The caller has reserved the room."""
    cdef Frame frame = Frame(transfer.kind, transfer.flags & SKIFF_NOTIFY, 0, 0, 0, transfer.offset,
                             transfer.length, 0)
    tx_put(ep, &frame, transfer.local, transfer.length if frame.kind == SKIFF_WRITE else 0)
    ep.initiator.requests_sent += 1
    ep.initiator.unconfirmed = False
    if frame.kind == SKIFF_READ:
        ep.initiator.reads_in_flight, ep.initiator.read_is_alone, ep.initiator.layouts_asked = 1, False, 0
    count_transfer(ep, frame.kind, False, SKIFF_PATH_FRAMES, frame.length)


cdef void issue_track(Endpoint* ep, Op* op) noexcept nogil:
    """The op has just been framed, and now waits for its end."""
    op.flags |= OP_STARTED
    op.sequence = ep.initiator.requests_sent
    op.tx_end = ep.offload.after_byte = ep.tx.accepted
    queue_push(&ep.initiator.peer_fences if op.kind == SKIFF_FENCE_PEER
               else &ep.initiator.in_flight, op)


cdef int64_t issue_ops(Endpoint* ep, int64_t budget) noexcept nogil:
    """Starts what may start now, and returns a measure of that work."""
    cdef int64_t work = 0
    cdef int64_t result
    cdef Op* op
    while ep.ops.queue.head != NULL:
        op = ep.ops.queue.head
        if awaits_reads(ep,
                        op) or (unlikely(ep.target.snapshots_held) and awaits_responses(ep, op)):
            break
        if unlikely(op.flags & OP_FOR_PEER) and op.tx_end:  # see handle_fence_peer
            if ep.target.first_response != NULL and ep.target.first_response.sequence <= op.tx_end:
                break
            op.tx_end = 0
            op_push(ep, op_pop(ep))
            continue
        if op.result < 0 or (op.flags & OP_STEP and op.parent.result < 0):
            skip(op)
        elif op.local.device != NULL and not is_cleared(ep, op):
            break
        if unlikely(ep.windows.need_locks) and op.kind != SKIFF_CHAIN:
            result = lock_clear(ep, op)
            if result <= 0:
                return result or work
            if op != ep.ops.queue.head:
                continue
        if unlikely(op.flags & OP_OVERLAPS) and not is_staged(ep, op):
            break
        if op.path != SKIFF_PATH_FRAMES:
            if work >= budget:
                pass_again(ep)
                break
            result = advance_unframed(ep, op, budget)
            if result <= 0:
                return result or work
            work += result
            continue
        if (not tx_is_ready(ep) or offload_holds_frames(ep)
                or (ep.initiator.requests_sent - ep.initiator.requests_confirmed >= MAX_OUTSTANDING
                    and not op.flags & OP_URGENT)):
            break
        if unlikely(op.local.length >= STRIPE_THRESHOLD) and awaits_stripes(ep, op):
            result = stripes_ask(ep)
            if result <= 0:
                return result or work
            continue
        result = send_op(ep, op)
        if result == -EAGAIN:
            tx_set_blocked(ep, True)
            break
        if result < 0:
            return result
        issue_track(ep, op_pop(ep))
        work += 1
    return work
