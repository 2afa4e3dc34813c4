"""The target's answers, which wait here for their turn on the link."""
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strdup, strlen

from pyx.base.errors cimport fail_memory, last_error
from pyx.engine.core.blocking cimport (
    is_runner_or_stall, pass_again, runner_come_back, runner_go_away,
)
from pyx.engine.core.endpoint cimport burden_add, protocol_error
from pyx.engine.core.references cimport window_drop, window_hold
from pyx.engine.core.types cimport Answer, Arrival, Task
from pyx.engine.core.wire cimport (
    ANSWER_FAILED, ANSWER_PARTIAL, FRAME_ALONE, FRAME_ANSWER, FRAME_CHAINED, FRAME_PEER_FENCED,
    FRAME_SNAPSHOT, FRAME_STRIPED, MAX_UNANSWERED, Frame,
)
from pyx.engine.link.tx cimport (
    outflow_frame, outflow_has_payload, outflow_is_empty, outflow_is_ready, outflow_lends,
    outflow_put, outflow_reserve,
)
from pyx.engine.pipeline.staging cimport piece_elements, piece_fetch, piece_produce, room_of
from pyx.engine.pipeline.stripes cimport suits_stripes
from pyx.engine.pipeline.task cimport task_free
from pyx.engine.target.execute cimport perform_rest
from pyx.engine.window.local cimport windows_note_exposed
from pyx.fused.kernels.timer cimport Stopwatch, stopwatch_start, stopwatch_stop
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_READ
from pyx.includes.transport_api cimport SKIFF_SEND_STABLE
from pyx.memory.device_queue cimport LANE_PIECE, lane_finish, lane_return, lane_take
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport contiguous, span_gather


cdef void take_snapshot(Arrival* arrival, Answer* answer) noexcept nogil:
    """A task has made its own. Any other is made now, in the room behind the answer."""
    if arrival.task != NULL:
        answer.copy, arrival.snapshot = arrival.snapshot, NULL
        answer.source = contiguous(answer.copy, arrival.snapshot_length)
    else:
        answer.source = contiguous(answer + 1, arrival.target.length)
        span_gather(&arrival.target, 0, answer.source.base, answer.source.length)


cdef void take_source(Endpoint* ep, Answer* answer) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    if arrival.frame.flags & FRAME_SNAPSHOT:
        take_snapshot(arrival, answer)
        answer.snapshot = answer.source.length
        ep.target.snapshots_held += answer.snapshot
    elif arrival.task != NULL:
        answer.task, arrival.task = arrival.task, NULL
        if answer.task.kernel == NULL:
            answer.source = answer.task.span
    else:
        answer.window = window_hold(arrival.window)
        answer.source = arrival.target
        answer.copy, arrival.extra = arrival.extra, NULL  # it holds the pattern
    if arrival.frame.extra and not arrival.frame.flags & FRAME_SNAPSHOT:
        answer.burden = arrival.frame.extra
        burden_add(ep, answer.burden)
    answer.alone = arrival.frame.flags & FRAME_ALONE
    answer.striped = arrival.frame.flags & FRAME_STRIPED and suits_stripes(ep, answer.source.length)


cdef int queue_answer(Endpoint* ep) noexcept nogil:
    """For the request that has just arrived."""
    cdef Arrival* arrival = &ep.arrival
    if ep.target.answer_count > MAX_UNANSWERED:
        return protocol_error("too many requests at once")
    cdef bint has_data = arrival.frame.kind == SKIFF_READ and not arrival.error
    cdef bint needs_room = (has_data and arrival.frame.flags & FRAME_SNAPSHOT
                            and arrival.task == NULL)
    cdef size_t room = arrival.target.length if needs_room else 0
    cdef Answer* answer = <Answer*>malloc(sizeof(Answer) + room)
    if answer == NULL:
        return fail_memory()
    memset(answer, 0, sizeof(Answer))
    answer.sequence, answer.value = ep.target.requests_applied, arrival.total.u64
    answer.error, answer.reason, arrival.reason = arrival.error, arrival.reason, NULL
    if has_data:
        take_source(ep, answer)
    if ep.target.first_answer == NULL:
        ep.target.first_answer = answer
    else:
        ep.target.last_answer.next = answer
    ep.target.last_answer = answer
    ep.target.answer_count += 1
    ep.target.requests_acknowledged = ep.target.requests_applied
    return 0


cdef void pop_answer(Endpoint* ep) noexcept nogil:
    cdef Answer* answer = ep.target.first_answer
    ep.target.first_answer = answer.next
    ep.target.answer_count -= 1
    if answer.burden:
        burden_add(ep, -answer.burden)
    lane_return(answer.lane)
    if answer.window != NULL:
        window_drop(answer.window)
    task_free(answer.task)
    free(answer.copy)
    free(answer.reason)
    free(answer)


cdef bint has_parts_to_make(const Answer* answer) noexcept nogil:
    return (answer.task != NULL and not (answer.error or answer.striped)
            and answer.position < answer.task.span.length)


cdef int64_t produce(const Endpoint* ep, Answer* answer) noexcept nogil:
    cdef const Task* task = answer.task
    cdef uint64_t position = answer.position
    cdef size_t size = type_size(task.fusion.type)
    cdef uint64_t length = min(task.span.length - position, piece_elements(task) * size
                               if task.kernel != NULL else <uint64_t>LANE_PIECE)
    cdef int64_t kept = 0
    if answer.lane == NULL:
        kept = lane_take(<Device*>task.device, ep.settings, &answer.lane)
    if kept < 0:
        return kept
    answer.position += length
    if task.kernel == NULL:
        return piece_fetch(answer.lane, &task.span, position, length) or <int64_t>length
    kept = piece_produce(answer.lane, task, position // size, length // size, room_of(answer.lane))
    return lane_finish(answer.lane) or kept


cdef int make_part(Endpoint* ep, Answer* answer) noexcept nogil:
    cdef Stopwatch stopwatch
    perform_rest(ep)  # a queued launch may hold the memory that the part needs
    runner_go_away(ep)
    stopwatch_start(&stopwatch)
    cdef int64_t kept = produce(ep, answer)
    stopwatch_stop(&stopwatch)
    answer.has_part = kept != 0
    answer.source = contiguous(room_of(answer.lane) if kept > 0 else NULL, max(kept, 0))
    if kept < 0:
        answer.error, answer.reason = -kept, strdup(last_error())
    return runner_come_back(ep)


cdef int send_answer(Endpoint* ep, Answer* answer) noexcept nogil:
    cdef Frame frame = Frame(FRAME_ANSWER, FRAME_STRIPED if answer.striped else 0, 0, 0, 0,
                             answer.sequence, answer.source.length, answer.value)
    if answer.error:
        frame.flags, frame.value = ANSWER_FAILED, answer.error
        frame.extra = strlen(answer.reason) if answer.reason != NULL else 0
    elif has_parts_to_make(answer):
        frame.flags = ANSWER_PARTIAL
    answer.started, answer.has_part = frame.flags != ANSWER_PARTIAL, False
    ep.target.snapshots_held -= answer.snapshot
    # A copy is freed, or filled again, as soon as the link has taken it.
    cdef bint stable = answer.window != NULL and answer.alone
    if stable and outflow_lends(ep, &answer.source):
        windows_note_exposed(ep)
    return outflow_frame(ep, &frame, answer.reason, &answer.source,
                         SKIFF_SEND_STABLE if stable else 0)


cdef inline int send_bare(Endpoint* ep, unsigned kind, uint64_t offset) noexcept nogil:
    cdef Frame frame = Frame(kind, 0, 0, 0, 0, offset, 0, 0)
    if not outflow_reserve(ep, 0):
        return fail_memory()
    outflow_put(ep, &frame, NULL, 0)
    return 0


cdef int acknowledge(Endpoint* ep) noexcept nogil:
    """Answers all that has been applied, when no answer is queued. 0 if that needs no frame."""
    if (ep.target.requests_acknowledged == ep.target.requests_applied or ep.arrival.unfinished
            or ep.target.answers_withheld):
        return 0
    ep.target.requests_acknowledged = ep.target.requests_applied
    return send_bare(ep, FRAME_ANSWER, ep.target.requests_applied) or 1


cdef int send_answers(Endpoint* ep) noexcept nogil:
    """Returns a measure of the work done."""
    cdef Answer* answer
    cdef int count = 0
    cdef int result
    while not (outflow_has_payload(ep) or ep.run.runner_is_away):
        answer = ep.target.first_answer
        if answer != NULL and answer.started:
            pop_answer(ep)
            continue
        if not outflow_is_ready(ep):
            break
        if has_fence_to_report(ep):
            ep.target.fences_reported += 1
            result = send_bare(ep, FRAME_PEER_FENCED, 0)
        elif answer == NULL:
            result = acknowledge(ep)
            if result == 0:
                break
        elif has_parts_to_make(answer) and not answer.has_part:
            if is_runner_or_stall(ep):
                return make_part(ep, answer) or count + <int>LANE_PIECE
            break
        else:
            result = send_answer(ep, answer)
        if result < 0:
            return result
        count += 1
    return count


cdef void drop_answers(Endpoint* ep) noexcept nogil:
    while ep.target.first_answer != NULL:
        pop_answer(ep)


cdef bint runner_replies_first(Endpoint* ep) noexcept nogil:
    """Before a long wait. True, once for each request, if earlier responses should leave first."""
    if (ep.arrival.has_replied or ep.arrival.frame.flags & FRAME_CHAINED
            or (ep.target.requests_acknowledged == ep.target.requests_applied
                and ep.target.first_answer == NULL and outflow_is_empty(ep))):
        return False
    ep.arrival.has_replied = True
    pass_again(ep)
    return True
