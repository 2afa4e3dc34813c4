"""Splits the incoming stream into frames, and hands each to the part that it concerns."""
from libc.errno cimport ENOBUFS
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.blocking cimport pass_again
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport AT_BODY, AT_EXTRA, AT_HEADER, AT_STRIPES, AT_TASK, Arrival, Op
from pyx.engine.core.wire cimport (
    FRAME_ANNOUNCE, FRAME_ANSWER, FRAME_CREDIT, FRAME_DEFINE, FRAME_FENCE_PEER, FRAME_FRAGMENT,
    FRAME_LOCK, FRAME_LOCKED, FRAME_LOCKING, FRAME_LOCKING_SEEN, FRAME_NOTIFY, FRAME_PEER_FENCED,
    FRAME_RAN, FRAME_RECALL, FRAME_RELEASE, FRAME_RETRACT, FRAME_STRIPES, FRAME_UNLOCK,
    FRAME_WITHDRAW, MAX_ANNOUNCEMENT, MAX_EXTRA, MAX_LOCKED, MAX_REASON, Frame, is_request,
)
from pyx.engine.initiator.complete cimport take_peer_fenced
from pyx.engine.initiator.lock_client cimport take_locked
from pyx.engine.initiator.messages cimport fragment_begin, fragment_step, take_credit, take_retract
from pyx.engine.initiator.rma_offload cimport native_count_landed, native_is_moving
from pyx.engine.initiator.triggered cimport take_ran
from pyx.engine.link.link cimport take_stripes
from pyx.engine.link.rx cimport (
    inflow_count_striped, inflow_into, inflow_look_again, inflow_peek, inflow_return, inflow_skip,
)
from pyx.engine.pipeline.stripes cimport stripes_collect, stripes_receive
from pyx.engine.pipeline.task cimport task_free
from pyx.engine.target.execute cimport perform_pieces, perform_task
from pyx.engine.target.fast_path cimport small_arrival_take
from pyx.engine.target.kernel_table cimport take_define
from pyx.engine.target.lock_server cimport take_lock, take_locking_seen, take_unlock
from pyx.engine.target.read_payload cimport answer_begin, answer_pieces, answer_step
from pyx.engine.target.serve cimport (
    arrival_fail, serve_begin, serve_end, serve_errand, serve_step, take_fence_peer,
)
from pyx.engine.target.triggered cimport take_recall
from pyx.engine.window.local cimport take_notify, take_release
from pyx.engine.window.remote cimport take_announce, take_locking, take_withdraw
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely
from pyx.memory.device_queue cimport lane_return
from pyx.memory.span cimport Span, contiguous

cdef enum:
    FRAME_COST = 512  # handling a frame takes as long as copying this many bytes


cdef size_t extra_limit(unsigned kind) noexcept nogil:
    if is_request(kind) or kind == FRAME_DEFINE:
        return MAX_EXTRA
    if kind == FRAME_ANSWER or kind == FRAME_RAN:
        return MAX_REASON
    if kind == FRAME_LOCK:
        return MAX_LOCKED * sizeof(uint64_t)
    return MAX_ANNOUNCEMENT if kind == FRAME_ANNOUNCE else 0


cdef int take_bodiless(Endpoint* ep, unsigned kind) noexcept nogil:
    if kind == FRAME_NOTIFY:
        return take_notify(ep)
    if kind == FRAME_CREDIT:
        return take_credit(ep)
    if kind == FRAME_RETRACT:
        return take_retract(ep)
    if kind == FRAME_ANNOUNCE:
        return take_announce(ep, &ep.arrival.extra)
    if kind == FRAME_WITHDRAW:
        return take_withdraw(ep)
    if kind == FRAME_RELEASE:
        return take_release(ep)
    if kind == FRAME_FENCE_PEER:
        return take_fence_peer(ep)
    if kind == FRAME_PEER_FENCED:
        return take_peer_fenced(ep)
    if kind == FRAME_DEFINE:
        return take_define(ep)
    if kind == FRAME_RECALL:
        return take_recall(ep)
    if kind == FRAME_RAN:
        return take_ran(ep)
    if kind == FRAME_LOCK:
        return take_lock(ep)
    if kind == FRAME_LOCKED:
        return take_locked(ep)
    if kind == FRAME_UNLOCK:
        return take_unlock(ep)
    if kind == FRAME_LOCKING:
        return take_locking(ep)
    if kind == FRAME_LOCKING_SEEN:
        return take_locking_seen(ep)
    if kind == FRAME_STRIPES:
        return take_stripes(ep)
    return protocol_error("a frame of an unknown kind")


cdef void end_frame(Arrival* arrival) noexcept nogil:
    arrival.stage, arrival.answered = AT_HEADER, NULL
    if arrival.extra != NULL:
        free(arrival.extra)
        arrival.extra = NULL


cdef int64_t step_body(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef unsigned kind = arrival.frame.kind
    cdef int64_t moved
    if kind == FRAME_ANSWER:
        moved = answer_step(ep)
    elif kind == FRAME_FRAGMENT:
        moved = fragment_step(ep)
    else:
        moved = serve_step(ep)
    if moved < 0:
        return moved
    arrival.position += moved
    if arrival.position < arrival.length:
        return moved
    cdef int result = serve_end(ep) if is_request(kind) else 0
    end_frame(arrival)
    return result or moved + 1


cdef int64_t step_stripes(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef Op* op = arrival.answered
    if not ep.pipeline.rx_stripes.active and op != NULL:
        return stripes_receive(ep, NULL if op.done else &op.local, NULL) or 1
    if not ep.pipeline.rx_stripes.active:
        return stripes_receive(ep, NULL if arrival.error else &arrival.target, arrival.task) or 1
    cdef int result = stripes_collect(&ep.pipeline.rx_stripes)
    if result == 0:
        return 0
    if op != NULL:
        op_fail(op, result)
    else:
        arrival_fail(arrival, result)
    inflow_count_striped(ep, arrival.length)
    arrival.position, arrival.stage = arrival.length, AT_BODY
    return 1


cdef int begin_body(Endpoint* ep) noexcept nogil:
    cdef unsigned kind = ep.arrival.frame.kind
    ep.arrival.position = ep.arrival.received = 0
    ep.arrival.length = ep.arrival.frame.length
    ep.arrival.stage = AT_BODY
    if is_request(kind):
        return serve_begin(ep)
    if kind == FRAME_ANSWER:
        return answer_begin(ep)
    if kind == FRAME_FRAGMENT:
        return fragment_begin(ep)
    cdef int result = take_bodiless(ep, kind)
    end_frame(&ep.arrival)
    return result


cdef int64_t step_extra(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef Span extra = contiguous(arrival.extra, arrival.frame.extra)
    cdef int64_t moved = inflow_into(ep, &extra, arrival.position, extra.length - arrival.position)
    if moved <= 0:
        return moved
    arrival.position += moved
    return moved if arrival.position < extra.length else begin_body(ep) or moved


cdef int64_t take_header(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef int64_t length = sizeof(Frame)
    memcpy(&arrival.frame, ep.inflow.bytes, sizeof(Frame))
    inflow_skip(ep, sizeof(Frame))
    ep.target.frames_received += 1
    if arrival.frame.extra > 0 and arrival.frame.extra > extra_limit(arrival.frame.kind):
        return protocol_error("an oversized frame")
    if atomic_get(&ep.burden) + arrival.frame.extra > ep.most_burden:
        return fail(ENOBUFS, "the peer's windows, kernels, chains and layouts need more than "
                    "peer_memory, %ld bytes", ep.most_burden)
    if arrival.frame.extra == 0:
        return begin_body(ep) or length
    arrival.extra = <char*>malloc(arrival.frame.extra)
    arrival.position = 0
    arrival.stage = AT_EXTRA
    return length if arrival.extra != NULL else fail_memory()


cdef inline int64_t step_header(Endpoint* ep) noexcept nogil:
    cdef int64_t length = inflow_peek(ep, sizeof(Frame), sizeof(Frame))
    if length <= 0:
        return length
    length = small_arrival_take(ep)
    return length if likely(length > 0) else take_header(ep)


cdef int64_t step_frame(Endpoint* ep) noexcept nogil:
    cdef int stage = ep.arrival.stage
    if likely(stage == AT_HEADER):
        return step_header(ep)
    if stage == AT_BODY:
        return step_body(ep)
    if stage == AT_EXTRA:
        return step_extra(ep)
    if stage == AT_TASK:
        return perform_task(ep)
    if stage == AT_STRIPES:
        return step_stripes(ep)
    return answer_pieces(ep) if ep.arrival.answered != NULL else perform_pieces(ep)


cdef int64_t receive_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    """Takes in what has arrived, up to about `budget` bytes, and returns a measure of that work."""
    cdef int64_t work = 0
    cdef int64_t step = 1
    cdef uint64_t last_frame = ep.target.frames_received + budget // FRAME_COST
    if unlikely(ep.run.runner_is_away):
        return 0
    if ep.link.transport.progress != NULL:
        work = ep.link.transport.progress(ep.link.handle, serve_errand, ep)
    if unlikely(native_is_moving(ep)):
        native_count_landed(ep)
    inflow_look_again(ep)
    while step > 0 and not ep.error:
        if unlikely(work >= budget or ep.target.frames_received > last_frame):
            pass_again(ep)
            break
        step = step_frame(ep)
        if unlikely(step < 0):
            return step
        work += step
    inflow_return(ep)
    return work


cdef void arrival_clear(Endpoint* ep) noexcept nogil:
    """Frees what a frame that will never end was holding."""
    cdef Arrival* arrival = &ep.arrival
    if arrival.lane != NULL:
        lane_return(arrival.lane)
    task_free(arrival.task)
    free(arrival.extra)
    free(arrival.reason)
    free(arrival.snapshot)
