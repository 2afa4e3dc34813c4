"""Builds the frame of an op that is starting, and chooses how its payload will travel."""
from libc.errno cimport EIO
from libc.stdlib cimport free, malloc
from libc.string cimport strlen

from pyx.base.errors cimport fail_memory
from pyx.engine.core.counters cimport count_transfer
from pyx.engine.core.frame_codec cimport (
    converts_locally, header_ext_write, payload_of, request_frame, wire_layout,
)
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_AWAITS_ACK, OP_FOLLOWS_STREAM, OP_FOR_PEER, OP_OFFLOADED, OP_OVERLAPS,
    OP_PART, OP_SNAPSHOT, OP_SOURCE_IN_USE, OP_STAGED, OP_STARTED, OP_STEP,
)
from pyx.engine.core.wire cimport (
    FRAME_AFTER_STREAM, FRAME_ANNOUNCE, FRAME_CALL, FRAME_CANCEL_CHAIN, FRAME_CHAINED,
    FRAME_CHAIN_STATUS, FRAME_DEFINE, FRAME_DEREGISTER, FRAME_FENCE_PEER, FRAME_FRAGMENT,
    FRAME_LOCKING, FRAME_LOCKING_SEEN, FRAME_NOTIFY, FRAME_SNAPSHOT, FRAME_STRIPED, FRAME_TAG,
    FRAME_ZERO_COPY, MAX_SNAPSHOT, MAX_SNAPSHOTS, MORE_FOLLOW, Frame, is_request,
)
from pyx.engine.initiator.enqueued_list cimport enqueued_copies_revoke
from pyx.engine.initiator.rma_device cimport ipc_export_source
from pyx.engine.link.tx cimport ZERO_COPY_THRESHOLD, tx_absorb, tx_frame, tx_put, tx_stage
from pyx.engine.pipeline.ipc_source cimport ipc_source_note
from pyx.engine.pipeline.stripes cimport suits_stripes
from pyx.engine.window.local cimport window_announce
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_LEAVE,
    SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_READ, SKIFF_ROUND_TRIP, SKIFF_TAGGED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get_pointer
from pyx.includes.likelihood cimport likely
from pyx.includes.transport_api cimport SKIFF_LINK_BORROWS, SKIFF_SEND_PASSIVE
from pyx.memory.memory_ops cimport IpcKey
from pyx.memory.span cimport Span, layout_size, span_is_staged, span_is_unordered
from pyx.memory.stream_copy cimport STREAM_COPY_THRESHOLD

cdef enum:
    ROUND_TRIP_THRESHOLD = 8 << 20  # copying a read of this size costs more than waiting for it
    SMALL_READ = 16 << 10  # a snapshot of this size costs little, even if nothing follows it


cdef void op_skip(Op* op) noexcept nogil:
    """Makes it a no-op, like the end of a posted chain, so that it still ends in its turn."""
    op.kind, op.path = SKIFF_CHAIN, SKIFF_PATH_FRAMES
    op.flags &= ~(OP_OFFLOADED | OP_OVERLAPS)


cdef bint suits_zero_copy(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether to set FRAME_ZERO_COPY, which lets the target send the pages without a copy.

    Such pages are read only as we receive them, so a later read would pass this one.
    """
    if not ep.link.transport.traits & SKIFF_LINK_BORROWS or op.local.length < ZERO_COPY_THRESHOLD:
        return False
    if op.flags & OP_STEP and (op.next == NULL or op.next.kind != SKIFF_READ):
        return True
    return op.flags & SKIFF_AWAITED or op.local.length >= ROUND_TRIP_THRESHOLD


cdef bint gains_by_snapshot(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether the target should copy the bytes on arrival, so that later ops need not wait."""
    # A device's bytes are staged anyway, and a chain should not wait for its own read.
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


cdef unsigned choose_read_flags(Endpoint* ep, Op* op) noexcept nogil:
    cdef unsigned zero_copy = FRAME_ZERO_COPY if suits_zero_copy(ep, op) else 0
    if op.kernel == NULL and suits_stripes(ep, op.local.length) and span_is_unordered(&op.local):
        return FRAME_STRIPED | zero_copy
    # A snapshot is taken on arrival, so it would pass a read whose response is still being sent.
    if (gains_by_snapshot(ep, op) and not (ep.initiator.reads_in_flight or op.flags & OP_STAGED)
            and max(op.local.length, op.remote.length) <= MAX_SNAPSHOT
            and ep.initiator.snapshot_bytes + op.local.length <= MAX_SNAPSHOTS):
        op.flags |= OP_SNAPSHOT
        ep.initiator.snapshot_bytes += op.local.length
        return FRAME_SNAPSHOT
    return zero_copy


cdef bint write_gains_by_stripes(const Endpoint* ep, const Op* op) noexcept nogil:
    """Two streams copy plain bytes faster than one only if those are not in the cache anyway."""
    if (ep.link.stripes == 2 and op.local.length < STREAM_COPY_THRESHOLD and op.local.device == NULL
            and not (ep.link.encrypted or op.op or op.local_type or op.target.info.device)):
        return False
    return span_is_unordered(&op.remote)


cdef int choose_write_transfer(Endpoint* ep, Op* op, Frame* frame,
                               IpcKey* ipc_source) noexcept nogil:
    """Chooses among an IPC handle, the stripes and the link itself for the payload."""
    cdef Span payload = payload_of(op)
    if op.local.device != NULL and ipc_export_source(op, ipc_source):
        frame.flags |= FRAME_CALL
        op.flags |= OP_SOURCE_IN_USE
        ipc_source_note(ep)
    elif op.flags & OP_PART:
        return -EIO
    elif suits_stripes(ep, payload.length) and write_gains_by_stripes(ep, op):
        frame.flags |= FRAME_STRIPED
        op.flags |= OP_SOURCE_IN_USE
    elif span_is_staged(&payload):
        return tx_stage(ep, &payload)
    return 0


cdef int frame_call(Endpoint* ep, const Op* op, Frame* frame,
                    const IpcKey* ipc_source) noexcept nogil:
    """A request whose header extension starts with a Call."""
    cdef bint has_payload = op.kind == SKIFF_WRITE and ipc_source == NULL
    frame.ext = header_ext_write(op, ipc_source, NULL, 0)
    cdef char* ext = <char*>malloc(frame.ext)
    if ext == NULL:
        return fail_memory()
    header_ext_write(op, ipc_source, ext, 0)
    cdef int result = tx_frame(ep, frame, ext, &op.local if has_payload else NULL, 0)
    free(ext)
    return result


cdef int frame_plain(Endpoint* ep, const Op* op, Frame* frame) noexcept nogil:
    cdef const void* ext = op.ext
    cdef Span data = payload_of(op)
    cdef const Span* payload = &data if op.kind == SKIFF_WRITE else NULL
    frame.ext = op.ext_size
    if op.flags & OP_AWAITS_ACK:
        frame.offset, frame.length, payload = op.target.info.offset, 0, NULL
    elif op.kind == SKIFF_COMPARE_SWAP:
        ext, frame.ext = &op.expected, sizeof(op.expected)
    elif op.remote.layout != NULL:
        ext, frame.ext = wire_layout(op), layout_size(op.remote.layout)
    # Never a zero-copy send: if the write is cancelled, nothing takes pages back from a socket.
    return tx_frame(ep, frame, ext, payload, 0)


cdef int frame_tag(Endpoint* ep, const Op* op) noexcept nogil:
    """If the op is about to notify with a tag, that goes just ahead."""
    if likely(op.flags & (SKIFF_NOTIFY | SKIFF_TAGGED) != SKIFF_NOTIFY | SKIFF_TAGGED):
        return 0
    cdef Frame frame = Frame(FRAME_TAG, 0, 0, 0, 0, 0, 0, op.tag)
    ep.initiator.tags_sent += 1
    return tx_frame(ep, &frame, NULL, NULL, SKIFF_SEND_PASSIVE)


cdef int frame_request(Endpoint* ep, Op* op) noexcept nogil:
    """A frame that the target numbers and responds to."""
    cdef Frame frame = request_frame(op)
    cdef IpcKey ipc_source
    cdef int result = 0
    if op.kind == SKIFF_READ:
        frame.flags |= choose_read_flags(ep, op)
        if not ep.initiator.reads_in_flight:
            ep.initiator.layout_bytes = 0
        if op.remote.layout != NULL:
            ep.initiator.layout_bytes += layout_size(op.remote.layout)
        ep.initiator.reads_in_flight += not op.flags & OP_SNAPSHOT
        ep.initiator.read_blocks_queue = frame.flags & FRAME_ZERO_COPY
    elif op.kind == SKIFF_WRITE and not op.flags & OP_AWAITS_ACK:
        result = choose_write_transfer(ep, op, &frame, &ipc_source)
    elif op.kind == SKIFF_FENCE and op.flags & OP_FOLLOWS_STREAM:
        frame.flags |= FRAME_AFTER_STREAM
    elif op.kind == SKIFF_LEAVE:
        # Writes wait for it as for a read, since only then is it known which need a lock.
        ep.initiator.reads_in_flight, ep.initiator.read_blocks_queue = 1, True
        ep.initiator.chains_sent = op.offset
    if result < 0:
        op_fail(op, result)
        op_skip(op)
        return 0
    if op.flags & OP_STEP:
        frame.flags |= FRAME_CHAINED if op.parent.flags & OP_STARTED else 0
        op.parent.flags |= OP_STARTED
    ep.initiator.requests_sent += 1
    ep.initiator.needs_round_trip = ep.offload.could_overtake = False
    cdef bint by_ipc = op.flags & OP_SOURCE_IN_USE and not frame.flags & FRAME_STRIPED
    if converts_locally(op) and not by_ipc:
        frame.flags &= ~FRAME_CALL
    result = frame_tag(ep, op) or (frame_call(ep, op, &frame, &ipc_source if by_ipc else NULL)
                                   if frame.flags & FRAME_CALL else frame_plain(ep, op, &frame))
    if frame.length > 0 or op.kind > SKIFF_FENCE or frame.flags & FRAME_AFTER_STREAM:
        ep.offload.after_request = ep.initiator.requests_sent
    if result == 0 and op.flags & OP_STEP and op.local.length <= INLINE_BUDGET:
        tx_absorb(ep)  # so that the whole chain leaves at once
    return result


cdef int frame_op(Endpoint* ep, Op* op) noexcept nogil:
    """Adds the op's frame to tx, if it needs one. -EAGAIN means that the link is full."""
    cdef Frame frame = request_frame(op)
    if op.kind == SKIFF_FENCE:
        needed = ep.initiator.needs_round_trip and not op.flags & OP_FOR_PEER
        return frame_request(ep, op) if needed or op.flags & SKIFF_ROUND_TRIP else 0
    if (op.kind == SKIFF_WRITE and op.flags & SKIFF_NOTIFY and ep.link.immediate
            and op.moved == op.remote.length and op.kernel == NULL and not op.target.needs_lock
            and not (op.flags & OP_STEP and ep.initiator.in_flight.head != NULL)):
        # The data has landed, and the target polls the link before it counts notifications.
        frame = Frame(FRAME_NOTIFY, 0, 0, 0, 0, op.target.info.offset, 0, 0)
        return frame_tag(ep, op) or tx_frame(ep, &frame, NULL, NULL, SKIFF_SEND_PASSIVE)
    if is_request(op.kind):
        return frame_request(ep, op)
    if op.kind == SKIFF_CHAIN:
        return 0
    cdef bint more_follow = op.next != NULL and op.next.kind == op.kind
    if op.kind == FRAME_ANNOUNCE:
        ep.offload.could_overtake = True
        return window_announce(ep, op.window, more_follow)
    if op.kind == FRAME_DEREGISTER and more_follow:
        frame.op = MORE_FOLLOW
    if op.kind == FRAME_FRAGMENT:
        ep.initiator.needs_round_trip, ep.offload.could_overtake = not ep.link.immediate, True
        ep.mailbox.confirming_request = ep.initiator.requests_sent + 1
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
        ep.initiator.needs_round_trip = True
    if op.kind == FRAME_LOCKING_SEEN:
        enqueued_copies_revoke(ep)
    if op.kind == FRAME_LOCKING:  # the state as of now, since these frames may be reordered
        frame.op = atomic_get_pointer(&op.window.guards) != NULL
    frame.ext = op.ext_size
    return tx_frame(ep, &frame, op.ext, NULL, 0)


cdef void frame_inline(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Frames a small plain read or write that has no op yet. The caller has called tx_reserve."""
    cdef Frame frame = Frame(transfer.kind, transfer.flags & SKIFF_NOTIFY, 0, 0, 0, transfer.offset,
                             transfer.length, 0)
    tx_put(ep, &frame, transfer.local, transfer.length if frame.kind == SKIFF_WRITE else 0)
    ep.initiator.requests_sent += 1
    ep.initiator.needs_round_trip = False
    if frame.kind == SKIFF_READ:
        ep.initiator.reads_in_flight, ep.initiator.read_blocks_queue = 1, False
        ep.initiator.layout_bytes = 0
    count_transfer(ep, frame.kind, False, SKIFF_PATH_FRAMES, frame.length)
