"""The fast path for small plain reads and writes, which skips preparing and queueing an op.

It makes a direct transfer at once, or sends a frame at once, or coalesces a write with the one
before it. Each way declines whatever is unusual, and post.pyx then takes the general path.
"""
from libc.errno cimport EAGAIN, ENOMEM, ESTALE
from libc.stdint cimport int64_t
from libc.stdlib cimport malloc
from libc.string cimport memmove

from pyx.base.errors cimport fail
from pyx.base.fork cimport current_generation
from pyx.engine.core.counters cimport count_transfer
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.core.op cimport op_adopt, op_count_posted
from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_DEVICE_RMA, OP_OFFLOADED, REPORT_TO_OWNER, RemoteWindow, WindowInfo,
)
from pyx.engine.core.validate cimport allows_copy
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport MAX_OUTSTANDING
from pyx.engine.initiator.frames cimport frame_inline
from pyx.engine.initiator.issue cimport issue_track
from pyx.engine.initiator.rma_copy cimport rma_copy_step
from pyx.engine.link.rx cimport rx_unread
from pyx.engine.link.tx cimport COALESCED_PAYLOAD, tx_flush_buffer, tx_is_ready, tx_reserve
from pyx.engine.progress.poll_mode cimport poll_mode_note_coalesced
from pyx.engine.progress.progress cimport fail_link
from pyx.engine.submit.prepare cimport op_prepare
from pyx.engine.window.overlap cimport overlaps_window
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_SILENT, SKIFF_TAGGED,
    SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_request,
)
from pyx.includes.atomic cimport atomic_get, memory_fence
from pyx.includes.likelihood cimport likely, unlikely
from pyx.memory.span cimport Span, contiguous

cdef enum:
    # After this many, an ordinary post shows poll mode that the caller is still busy.
    MAX_COALESCED = 100


cdef bint is_plain_copy(const skiff_transfer* transfer) noexcept nogil:
    """A read or a write of contiguous host memory, with nothing more to it than a notification."""
    cdef unsigned allowed = (SKIFF_AWAITED | SKIFF_UNBOUNDED | SKIFF_SILENT
                             | (SKIFF_NOTIFY if transfer.kind == SKIFF_WRITE else 0))
    return likely(not transfer.flags & ~allowed and transfer.local != NULL
                  and not (transfer.op | transfer.type | transfer.local_type)
                  and transfer.local_layout == NULL and transfer.remote_layout == NULL
                  and transfer.place == NULL and transfer.call == NULL)


cdef RemoteWindow* window_for_copy(Endpoint* ep, uint64_t id, unsigned kind, uint64_t offset,
                                   const void* local, uint64_t length) noexcept nogil:
    """NULL if the copy might be refused, must wait, or must be staged."""
    cdef Span span
    cdef RemoteWindow* window = <RemoteWindow*>window_table_below(&ep.windows.remote, offset)
    if unlikely(not allows_copy(<WindowInfo*>window, kind, offset, length)
                or (id and id != window.id) or ep.ops.posted >= ep.ops.queue_depth or ep.error
                or atomic_get(&ep.hangup) or ep.ops.queue.head != NULL or window.needs_lock):
        return NULL
    if unlikely(window.is_ours):
        span = contiguous(local, length)
        return NULL if overlaps_window(window, offset, &span, &span) else window
    return window


cdef inline bint copy_mapped(Endpoint* ep, uint64_t id, unsigned kind, uint64_t offset, void* local,
                             uint64_t length) noexcept nogil:
    if (local == NULL or length > INLINE_BUDGET or not ep.link.immediate
            or ep.initiator.in_flight.head != NULL):
        return False
    cdef const RemoteWindow* window = window_for_copy(ep, id, kind, offset, local, length)
    # Anything unread might be the window's deregistration.
    if window == NULL or window.mapped == NULL or rx_unread(ep) > 0:
        return False
    cdef char* place = window.mapped + (offset - window.info.offset)
    if kind == SKIFF_WRITE:
        memmove(place, local, length)
    else:
        memmove(local, place, length)
    memory_fence()
    count_transfer(ep, kind, False, SKIFF_PATH_MAPPED, length)
    return True


cdef bint fast_copy(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Copies to or from a mapped window. True means that the transfer has succeeded."""
    return (ep.link.immediate and is_plain_copy(transfer) and not transfer.flags & SKIFF_NOTIFY
            and copy_mapped(ep, transfer.window, transfer.kind, transfer.offset, transfer.local,
                            transfer.length))


cdef public int skiff_try_copy(skiff_endpoint* endpoint, unsigned kind, uint64_t offset,
                               void* local, uint64_t length) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation() or not endpoint_try_lock(ep):
        return -EAGAIN
    cdef bint copied = copy_mapped(ep, 0, kind, offset, local, length)
    endpoint_unlock(ep)
    return 0 if copied else -EAGAIN


cdef bint fast_direct(Endpoint* ep, Op* prepared) noexcept nogil:
    """A small direct transfer with nothing ahead of it needs no queue and no memory."""
    if (prepared.path == SKIFF_PATH_FRAMES or prepared.remote.length > INLINE_BUDGET
            or ep.ops.queue.head != NULL or ep.initiator.in_flight.head != NULL
            or prepared.flags & (OP_OFFLOADED | OP_DEVICE_RMA | SKIFF_TAGGED)
            or prepared.target.needs_lock):
        return False
    if rma_copy_step(prepared, INLINE_BUDGET) < 0 or prepared.path == SKIFF_PATH_FRAMES:
        return False
    if prepared.flags & SKIFF_NOTIFY:
        prepared.path = SKIFF_PATH_FRAMES
        return False
    return True


cdef int mapped_acquire(skiff_endpoint* endpoint, uint64_t offset, char** place) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = 0
    endpoint_lock(ep)
    cdef const RemoteWindow* window = <RemoteWindow*>window_table_below(&ep.windows.remote, offset)
    if ep.error:
        result = endpoint_error(ep)
    elif window == NULL or window.info.offset != offset:
        result = fail(ESTALE, "it has closed its window")
    elif window.mapped == NULL:
        result = fail(ENOMEM, "a peer's window cannot be mapped; are descriptors or memory short?")
    else:
        place[0] = window.mapped
        return 0
    endpoint_unlock(ep)
    return result


cdef void mapped_release(skiff_endpoint* endpoint, unsigned kind, uint64_t length) noexcept nogil:
    count_transfer(<Endpoint*>endpoint, kind, False, SKIFF_PATH_MAPPED, length)
    endpoint_unlock(<Endpoint*>endpoint)


cdef inline RemoteWindow* window_for_frame(Endpoint* ep,
                                           const skiff_transfer* transfer) noexcept nogil:
    """The transfer's window, if frames are the only way to it and this one may be sent at once."""
    if unlikely(not ep.connected or ep.link.immediate or ep.link.manual_progress
                or ep.link.transport.start != NULL or not is_plain_copy(transfer)
                or transfer.length > COALESCED_PAYLOAD or ep.initiator.reads_in_flight
                or ep.initiator.snapshot_bytes or ep.target.snapshots_held or not tx_is_ready(ep)
                or ep.initiator.requests_sent - ep.initiator.requests_confirmed >= MAX_OUTSTANDING):
        return NULL
    cdef RemoteWindow* window = window_for_copy(ep, transfer.window, transfer.kind, transfer.offset,
                                                transfer.local, transfer.length)
    if unlikely(window == NULL or window.mapped != NULL or window.native or window.info.device):
        return NULL
    return window if tx_reserve(ep, 0) else NULL


cdef Op* fast_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Sends the frame first, and makes the op while it travels. NULL if it has done nothing.

    The op is in flight, and has a second reference for the caller.
    """
    cdef RemoteWindow* window = window_for_frame(ep, transfer)
    cdef Op* op = <Op*>malloc(sizeof(Op)) if window != NULL else NULL
    if unlikely(op == NULL):
        return NULL
    frame_inline(ep, transfer)
    cdef int64_t sent = tx_flush_buffer(ep)
    op_prepare(op, ep, transfer)
    op_adopt(op)
    op.references, op.report, op.target = 2, REPORT_TO_OWNER, window
    issue_track(ep, op)
    op_count_posted(ep)
    if unlikely(sent < 0):
        fail_link(ep, sent)
    return op


cdef inline bint can_coalesce(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether the op is a small write that is still unsent, at the very end of the tx buffer."""
    return (not op.done and op == ep.initiator.in_flight.tail and op.kind == SKIFF_WRITE
            and not op.op and not op.local_type and not op.flags & SKIFF_NOTIFY and not op.result
            and op.local.length <= COALESCED_PAYLOAD and op.coalesced < MAX_COALESCED
            and op.tx_end == ep.tx.accepted and op.tx_end > ep.tx.flushed)


cdef public int skiff_try_join(skiff_request* request,
                               const skiff_transfer* transfer) noexcept nogil:
    cdef Op* op = <Op*>request
    if (op == NULL or transfer == NULL or transfer.size != sizeof(skiff_transfer)
            or transfer.kind != SKIFF_WRITE or transfer.flags & SKIFF_NOTIFY
            or op.endpoint.generation != current_generation()
            or not endpoint_try_lock(op.endpoint)):
        return -EAGAIN
    cdef Endpoint* ep = op.endpoint
    cdef bint coalesced = can_coalesce(ep, op) and window_for_frame(ep, transfer) == op.target
    if coalesced:
        frame_inline(ep, transfer)
        op.sequence, op.tx_end = ep.initiator.requests_sent, ep.tx.accepted
        op.coalesced += 1
        poll_mode_note_coalesced(ep, op.coalesced)
    endpoint_unlock(ep)
    return 0 if coalesced else -EAGAIN
