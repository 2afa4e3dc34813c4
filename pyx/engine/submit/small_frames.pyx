"""Small plain reads and writes on a stream, which are framed without passing through the queue."""
from libc.errno cimport EAGAIN
from libc.stdint cimport int64_t
from libc.stdlib cimport malloc

from pyx.base.fork cimport current_generation
from pyx.engine.core.endpoint cimport endpoint_try_lock, endpoint_unlock
from pyx.engine.core.op cimport op_adopt
from pyx.engine.core.types cimport OP_STARTED, REPORT_TO_OWNER, Remote, queue_push
from pyx.engine.core.wire cimport MAX_UNANSWERED, Frame
from pyx.engine.initiator.prepare cimport draft_from
from pyx.engine.link.tx cimport (
    COALESCED_PAYLOAD, outflow_flush_buffer, outflow_is_ready, outflow_put, outflow_reserve,
)
from pyx.engine.progress.progress cimport break_off
from pyx.engine.submit.fast_path cimport is_bare_copy, window_for_copy
from pyx.includes.api cimport SKIFF_NOTIFY, SKIFF_WRITE, skiff_request
from pyx.includes.likelihood cimport unlikely

cdef enum:
    # The post after so many shows the lapse that its poster is still at it.
    MOST_JOINED = 100


cdef inline Remote* framed_window(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """NULL unless frames are the only way to it, and this one may follow the others at once."""
    if unlikely(not ep.connected or ep.instant or ep.driven or ep.transport.start != NULL
                or not is_bare_copy(transfer) or transfer.length > COALESCED_PAYLOAD
                or ep.reads_in_flight or ep.snapshots_asked or ep.snapshots_held
                or not outflow_is_ready(ep)
                or ep.requests_sent - ep.requests_answered >= MAX_UNANSWERED):
        return NULL
    cdef Remote* window = window_for_copy(ep, transfer.window, transfer.kind, transfer.offset,
                                          transfer.local, transfer.length)
    if unlikely(window == NULL or window.mapped != NULL or window.native or window.extent.device):
        return NULL
    return window if outflow_reserve(ep, 0) else NULL


cdef inline void put_request(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    cdef Frame frame = Frame(transfer.kind, transfer.flags & SKIFF_NOTIFY, 0, 0, 0, transfer.offset,
                             transfer.length, 0)
    outflow_put(ep, &frame, transfer.local, transfer.length if frame.kind == SKIFF_WRITE else 0)
    ep.requests_sent += 1
    ep.unconfirmed = False
    ep.counters.framed += 1
    if frame.kind == SKIFF_WRITE:
        ep.counters.writes += 1
        ep.counters.bytes_written += frame.length
    else:
        ep.reads_in_flight, ep.read_is_alone, ep.layouts_asked = 1, False, 0
        ep.counters.reads += 1
        ep.counters.bytes_read += frame.length


cdef Op* small_frame_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Sends first, and makes the op while the frame is on its way. NULL if it has done nothing.

    The op is in flight, with a reference for its owner too.
    """
    cdef Remote* window = framed_window(ep, transfer)
    cdef Op* op = <Op*>malloc(sizeof(Op)) if window != NULL else NULL
    if unlikely(op == NULL):
        return NULL
    put_request(ep, transfer)
    cdef int64_t sent = outflow_flush_buffer(ep)
    draft_from(op, ep, transfer)
    op_adopt(op)
    op.flags |= OP_STARTED
    op.references, op.report, op.target = 2, REPORT_TO_OWNER, window
    op.sequence, op.mark = ep.requests_sent, ep.outflow.accepted
    queue_push(&ep.in_flight, op)
    ep.posted += 1
    if unlikely(sent < 0):
        break_off(ep, sent)
    return op


cdef inline bint waits_to_leave(const Endpoint* ep, const Op* op) noexcept nogil:
    """Whether it is a small write at the very end of the outflow, where someone will see to it."""
    return (not op.done and op == ep.in_flight.tail and op.kind == SKIFF_WRITE and not op.op
            and not op.local_type and not op.flags & SKIFF_NOTIFY and not op.result
            and op.local.length <= COALESCED_PAYLOAD and op.joined < MOST_JOINED
            and op.mark == ep.outflow.accepted and op.mark > ep.outflow.flushed)


cdef public int skiff_try_join(skiff_request* request,
                               const skiff_transfer* transfer) noexcept nogil:
    cdef Op* op = <Op*>request
    if (op == NULL or transfer == NULL or transfer.size != sizeof(skiff_transfer)
            or transfer.kind != SKIFF_WRITE or transfer.flags & SKIFF_NOTIFY
            or op.endpoint.generation != current_generation()
            or not endpoint_try_lock(op.endpoint)):
        return -EAGAIN
    cdef Endpoint* ep = op.endpoint
    cdef bint joins = waits_to_leave(ep, op) and framed_window(ep, transfer) == op.target
    if joins:
        put_request(ep, transfer)
        op.sequence, op.mark = ep.requests_sent, ep.outflow.accepted
        op.joined += 1
        ep.lapse.joins = op.joined
    endpoint_unlock(ep)
    return 0 if joins else -EAGAIN
