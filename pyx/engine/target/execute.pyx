"""The runner's part in serving a request: whatever needs a device, a kernel or a long wait."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memcmp, memcpy

from pyx.base.errors cimport fail_memory
from pyx.base.parallel_copy cimport run_both
from pyx.engine.core.blocking cimport is_runner_or_stall, runner_come_back, runner_go_away
from pyx.engine.core.frame_codec cimport local_length
from pyx.engine.core.types cimport AT_BODY, AT_PIECES, AT_STRIPES, Arrival, Task
from pyx.engine.core.upcalls cimport remote_alloc_serve, triggered_install
from pyx.engine.core.wire cimport FRAME_CHAINED, FRAME_SNAPSHOT, FRAME_STRIPED, Frame, is_request
from pyx.engine.link.rx cimport inflow_into, inflow_look_again
from pyx.engine.pipeline.range_lock cimport task_lock, task_unlock
from pyx.engine.pipeline.staging cimport (
    piece_fetch, piece_land, piece_produce, piece_store, pieces_borrow, room_of,
)
from pyx.engine.pipeline.task cimport (
    task_await_streams, task_check_open, task_has_other_stream, task_launch,
)
from pyx.engine.target.apply cimport update_element
from pyx.engine.target.respond cimport runner_replies_first
from pyx.engine.target.serve cimport arrival_fail
from pyx.fused.kernels.kernel cimport kernel_is_prepared, kernel_prepare
from pyx.fused.kernels.timer cimport Stopwatch, stopwatch_start, stopwatch_stop
from pyx.fused.ops.builtin cimport reduce_start, type_size
from pyx.fused.ops.spans cimport spans_reduce
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_DEALLOCATE, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_LEAVE, SKIFF_NOTIFY,
    SKIFF_NO_STREAM, SKIFF_READ, SKIFF_REDUCE, SKIFF_SIGNAL, SKIFF_WRITE,
)
from pyx.memory.device_queue cimport (
    LANE_PIECE, Lane, lane_finish, lane_gather, lane_return, lane_take,
)
from pyx.memory.span cimport Span, contiguous, span_is_disjoint

# A piece that has arrived.
cdef struct Landing:
    Endpoint* endpoint
    char* bytes
    uint64_t position
    uint64_t length


cdef void give_back_lane(Arrival* arrival) noexcept nogil:
    if arrival.lane != NULL:
        arrival_fail(arrival, lane_finish(arrival.lane))
        lane_return(arrival.lane)
        arrival.lane = NULL


cdef unsigned next_step(const Endpoint* ep) noexcept nogil:
    """The kind of the chain's next step, if that has come. This one's work may then stay queued,
    so a chain waits for its device only once."""
    cdef Frame following
    if ep.inflow.available < sizeof(Frame) or ep.arrival.frame.flags & SKIFF_NOTIFY:
        return 0
    memcpy(&following, ep.inflow.bytes, sizeof(Frame))
    return following.kind if is_request(following.kind) and following.flags & FRAME_CHAINED else 0


cdef void conclude(Arrival* arrival, bint may_stay_queued) noexcept nogil:
    if not (may_stay_queued and not arrival.error and arrival.lane != NULL and arrival.lane.busy):
        give_back_lane(arrival)


cdef int take_snapshot(Arrival* arrival, const Task* task) noexcept nogil:
    cdef uint64_t length = task.span.length
    cdef int64_t kept
    if task.kernel != NULL:
        length = local_length(length, task.fusion.type, task.fusion.source_type)
    arrival.snapshot = <char*>malloc(length + 1)
    if arrival.snapshot == NULL:
        return fail_memory()
    if task.kernel != NULL:
        kept = piece_produce(arrival.lane, task, 0, task.span.length // type_size(task.fusion.type),
                             arrival.snapshot)
    else:
        kept = piece_fetch(arrival.lane, &task.span, 0, length) or <int64_t>length
        memcpy(arrival.snapshot, room_of(arrival.lane), length)
    arrival.snapshot_length = max(kept, 0)
    return <int>min(kept, 0)


cdef int run_atomic(Arrival* arrival, const Task* task) noexcept nogil:
    """One element makes the trip to the host and back, which needs no compiler."""
    cdef const Frame* frame = &arrival.frame
    cdef Lane* lane = arrival.lane
    cdef int result = task_lock(task, lane, True) or piece_fetch(lane, &task.span, 0, frame.length)
    cdef char* element = room_of(lane)
    if result == 0:
        update_element(frame, task.extra, element, &arrival.total)
    if result == 0 and memcmp(element, &arrival.total, frame.length) != 0:
        result = piece_store(lane, &task.span, 0, frame.length)
    return task_unlock(lane) or result


cdef int run_reduction(Arrival* arrival, const Task* task) noexcept nogil:
    cdef const Frame* frame = &arrival.frame
    reduce_start(frame.op, frame.type, &arrival.total)
    cdef int result = task_lock(task, arrival.lane, False) or spans_reduce(
        arrival.lane, frame.op, frame.type, &task.span, 0, frame.length // type_size(frame.type),
        &arrival.total)
    return task_unlock(arrival.lane) or result


cdef int operate(Endpoint* ep, Task* task) noexcept nogil:
    """All of the request but what depends on the link."""
    cdef Arrival* arrival = &ep.arrival
    cdef const Frame* frame = &arrival.frame
    if frame.kind == SKIFF_LAUNCH:
        return task_launch(task, arrival.lane)
    if frame.kind == SKIFF_WRITE:
        task.overlaps = task.kernel != NULL and not span_is_disjoint(&task.span)
        return pieces_borrow(ep, arrival.lane, task) if task.loan != NULL else 0
    if frame.kind == SKIFF_READ:
        return take_snapshot(arrival, task) if frame.flags & FRAME_SNAPSHOT else 0
    if frame.kind == SKIFF_REDUCE:
        return run_reduction(arrival, task)
    if frame.kind == SKIFF_SIGNAL:
        memcpy(room_of(arrival.lane), &frame.value, frame.length)
        return piece_store(arrival.lane, &task.span, 0, frame.length)
    return run_atomic(arrival, task)


cdef int unlock_before_wait(Arrival* arrival, const Task* task) noexcept nogil:
    """Earlier steps' launches lock their memory while they stay queued. They finish if this step
    may have to wait for the owner's stream, or for the compiler."""
    cdef Lane* lane = arrival.lane
    if lane != NULL and lane.locked != NULL and (
            task_has_other_stream(task, arrival.followed)
            or (task.kernel != NULL and not kernel_is_prepared(task.kernel, lane))):
        return lane_finish(lane)
    return 0


cdef int start(Endpoint* ep, Task* task, bint may_stay_queued) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    if not arrival.unfinished:
        arrival.followed = SKIFF_NO_STREAM
    cdef int result = (unlock_before_wait(arrival, task)
                       or task_await_streams(task, &arrival.followed, &ep.error))
    if result < 0 or arrival.frame.kind == SKIFF_FENCE:
        return result
    if arrival.lane == NULL:
        result = lane_take(task.device, ep.settings, &arrival.lane)
    if result == 0 and task.kernel != NULL:
        result = kernel_prepare(task.kernel, arrival.lane)
    if result == 0 and may_stay_queued and arrival.frame.kind == SKIFF_LAUNCH:
        lane_gather(arrival.lane)
    return result or operate(ep, task)


cdef int provide_service(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    if arrival.frame.kind == SKIFF_ALLOCATE or arrival.frame.kind == SKIFF_DEALLOCATE:
        return remote_alloc_serve(ep, &arrival.frame, arrival.extra, &arrival.total.u64)
    if arrival.frame.kind == SKIFF_LEAVE:
        return triggered_install(ep, &arrival.frame, &arrival.extra)
    return 0


cdef int64_t perform_task(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef Task* task = arrival.task
    cdef unsigned kind = arrival.frame.kind
    cdef Stopwatch stopwatch
    if not is_runner_or_stall(ep):
        return 0
    if (not (kind == SKIFF_WRITE and task != NULL and task.kernel == NULL)
            and runner_replies_first(ep)):
        return 0
    cdef bint has_payload = kind == SKIFF_WRITE and arrival.length > 0
    cdef bint striped = has_payload and arrival.frame.flags & FRAME_STRIPED
    cdef bint may_stay_queued = (kind in (SKIFF_WRITE, SKIFF_LAUNCH) and not has_payload
                                 and next_step(ep) != 0)
    cdef bint awaits_payload = has_payload and ep.inflow.available < arrival.length
    runner_go_away(ep)
    stopwatch_start(&stopwatch)
    if arrival.lane != NULL and (task == NULL or task.device != arrival.lane.device):
        give_back_lane(arrival)
    if task != NULL and not arrival.error:
        arrival_fail(arrival, start(ep, task, may_stay_queued))
    cdef bint in_pieces = has_payload and task != NULL and not (striped or arrival.error)
    if not in_pieces:
        conclude(arrival, may_stay_queued)
    elif awaits_payload and arrival.lane.locked != NULL:
        arrival_fail(arrival, lane_finish(arrival.lane))
    stopwatch_stop(&stopwatch)
    if task == NULL and not arrival.error:
        arrival_fail(arrival, provide_service(ep))
    arrival.stage = AT_PIECES if in_pieces else AT_STRIPES if striped else AT_BODY
    return runner_come_back(ep) or 1


cdef int64_t room_fill(Endpoint* ep) noexcept nogil:
    """Receives more of the piece that starts at the arrival's position."""
    cdef Arrival* arrival = &ep.arrival
    cdef Span room = contiguous(room_of(arrival.lane),
                                min(arrival.length - arrival.position, <uint64_t>LANE_PIECE))
    cdef uint64_t before = arrival.received
    cdef uint64_t filled = before - arrival.position
    cdef int64_t moved = 1
    while moved > 0 and filled < room.length:
        moved = inflow_into(ep, &room, filled, room.length - filled)
        filled += max(moved, 0)
    arrival.received = arrival.position + filled
    return <int64_t>(arrival.received - before) or min(moved, 0)


cdef void land(void* context) noexcept nogil:
    cdef Landing* landing = <Landing*>context
    cdef Arrival* arrival = &landing.endpoint.arrival
    cdef Stopwatch stopwatch
    stopwatch_start(&stopwatch)
    arrival_fail(arrival, task_check_open(arrival.task) or piece_land(
        arrival.lane, arrival.task, landing.bytes, landing.position, landing.length))
    stopwatch_stop(&stopwatch)


cdef void receive_next(void* context) noexcept nogil:
    # If the link has failed, the next look at it will say so again.
    cdef Endpoint* ep = (<Landing*>context).endpoint
    inflow_look_again(ep)
    room_fill(ep)
    runner_go_away(ep)


cdef int64_t perform_pieces(Endpoint* ep) noexcept nogil:
    """Receives and applies the next piece of a write."""
    cdef Arrival* arrival = &ep.arrival
    if not is_runner_or_stall(ep):
        return 0
    cdef Landing landing = Landing(ep, room_of(arrival.lane), arrival.position,
                                   min(arrival.length - arrival.position, <uint64_t>LANE_PIECE))
    cdef int64_t moved = room_fill(ep)
    if arrival.received < landing.position + landing.length:
        return moved
    arrival.position = arrival.received
    cdef bint is_last = arrival.position == arrival.length
    cdef unsigned following = next_step(ep) if is_last else 0
    if following == SKIFF_LAUNCH:
        lane_gather(arrival.lane)
    if is_last or arrival.error or arrival.lane.device != NULL or arrival.task.plain:
        runner_go_away(ep)
        if not arrival.error:
            land(&landing)
    else:
        # Receiving and applying each take all the memory bandwidth of a core.
        arrival.lane.turn = not arrival.lane.turn
        run_both(receive_next, land, &landing)
    if is_last or arrival.error:
        conclude(arrival, following != 0)
        arrival.position, arrival.stage = arrival.received, AT_BODY
    return runner_come_back(ep) or <int64_t>landing.length


cdef void perform_rest(Endpoint* ep) noexcept nogil:
    """The runner leaves nothing queued on a device, so that no other thread has to wait for it."""
    if ep.arrival.lane != NULL and ep.arrival.lane.busy:
        runner_go_away(ep)
        arrival_fail(&ep.arrival, lane_finish(ep.arrival.lane))
        runner_come_back(ep)
