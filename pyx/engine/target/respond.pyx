"""Queues the responses to the peer's requests, and sends them in order."""
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strdup, strlen

from pyx.base.errors cimport fail_memory, last_error
from pyx.engine.core.blocking cimport blocking_begin, blocking_end, may_block_or_stall, pass_again
from pyx.engine.core.endpoint cimport peer_bytes_add, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.references cimport window_drop, window_hold
from pyx.engine.core.types cimport Response, RxFrame, Task
from pyx.engine.core.wire cimport (
    FRAME_CHAINED, FRAME_PEER_FENCED, FRAME_RESPONSE, FRAME_SNAPSHOT, FRAME_STRIPED,
    FRAME_ZERO_COPY, MAX_OUTSTANDING, RESPONSE_FAILED, RESPONSE_PARTIAL, Frame,
)
from pyx.engine.link.tx cimport (
    tx_frame, tx_has_payload, tx_is_empty, tx_is_ready, tx_is_zero_copy, tx_put, tx_reserve,
)
from pyx.engine.pipeline.staging cimport bounce_of, piece_elements, piece_fetch, piece_produce
from pyx.engine.pipeline.stripes cimport suits_stripes
from pyx.engine.pipeline.task cimport task_free
from pyx.engine.target.execute cimport execute_finish
from pyx.engine.target.notify cimport tags_taken
from pyx.engine.window.local cimport windows_note_exposed
from pyx.fused.kernels.timer cimport KernelTimer, kernel_timer_start, kernel_timer_stop
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_READ
from pyx.includes.transport_api cimport SKIFF_SEND_STABLE
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, device_queue_finish, device_queue_get, device_queue_put,
)
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport contiguous, span_gather


cdef void take_snapshot(RxFrame* rx_frame, Response* response) noexcept nogil:
    """A task has made its own. Any other is made now, in the bytes that follow the Response."""
    if rx_frame.task != NULL:
        response.copy, rx_frame.snapshot = rx_frame.snapshot, NULL
        response.source = contiguous(response.copy, rx_frame.snapshot_length)
    else:
        response.source = contiguous(response + 1, rx_frame.target.length)
        span_gather(&rx_frame.target, 0, response.source.base, response.source.length)


cdef void take_source(Endpoint* ep, Response* response) noexcept nogil:
    """Moves what a read's payload will come from out of the rx frame, into its response."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    if rx_frame.header.flags & FRAME_SNAPSHOT:
        take_snapshot(rx_frame, response)
        response.snapshot = response.source.length
        ep.target.snapshots_held += response.snapshot
    elif rx_frame.task != NULL:
        response.task, rx_frame.task = rx_frame.task, NULL
        if response.task.kernel == NULL:
            response.source = response.task.span
    else:
        response.window = window_hold(rx_frame.window)
        response.source = rx_frame.target
        response.copy, rx_frame.ext = rx_frame.ext, NULL  # it holds the layout
    if rx_frame.header.ext and not rx_frame.header.flags & FRAME_SNAPSHOT:
        response.peer_bytes = rx_frame.header.ext
        peer_bytes_add(ep, response.peer_bytes)
    response.alone = rx_frame.header.flags & FRAME_ZERO_COPY
    response.striped = (rx_frame.header.flags & FRAME_STRIPED
                        and suits_stripes(ep, response.source.length))


cdef int queue_response(Endpoint* ep) noexcept nogil:
    """Queues the response to the request that has just been served."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    if ep.target.response_count > MAX_OUTSTANDING:
        return protocol_error("too many requests at once")
    cdef bint has_data = rx_frame.header.kind == SKIFF_READ and not rx_frame.error
    cdef bint needs_copy = (has_data and rx_frame.header.flags & FRAME_SNAPSHOT
                            and rx_frame.task == NULL)
    cdef size_t copy_size = rx_frame.target.length if needs_copy else 0
    cdef Response* response = <Response*>malloc(sizeof(Response) + copy_size)
    if response == NULL:
        return fail_memory()
    memset(response, 0, sizeof(Response))
    response.sequence, response.value = ep.target.requests_applied, rx_frame.value.u64
    response.error, response.reason, rx_frame.reason = rx_frame.error, rx_frame.reason, NULL
    if has_data:
        take_source(ep, response)
    if ep.target.first_response == NULL:
        ep.target.first_response = response
    else:
        ep.target.last_response.next = response
    ep.target.last_response = response
    ep.target.response_count += 1
    ep.target.requests_acknowledged = ep.target.requests_applied
    return 0


cdef void pop_response(Endpoint* ep) noexcept nogil:
    cdef Response* response = ep.target.first_response
    ep.target.first_response = response.next
    ep.target.response_count -= 1
    if response.peer_bytes:
        peer_bytes_add(ep, -response.peer_bytes)
    device_queue_put(response.queue)
    if response.window != NULL:
        window_drop(response.window)
    task_free(response.task)
    free(response.copy)
    free(response.reason)
    free(response)


cdef bint has_parts_to_make(const Response* response) noexcept nogil:
    return (response.task != NULL and not (response.error or response.striped)
            and response.position < response.task.span.length)


cdef int64_t produce_part(const Endpoint* ep, Response* response) noexcept nogil:
    """Fills the bounce buffer with the payload's next part, and returns its length."""
    cdef const Task* task = response.task
    cdef uint64_t position = response.position
    cdef size_t size = type_size(task.fusion.type)
    cdef uint64_t length = min(task.span.length - position, piece_elements(task) * size
                               if task.kernel != NULL else <uint64_t>BOUNCE_SIZE)
    cdef int64_t produced = 0
    if response.queue == NULL:
        produced = device_queue_get(<Device*>task.device, ep.settings, &response.queue)
    if produced < 0:
        return produced
    response.position += length
    if task.kernel == NULL:
        return piece_fetch(response.queue, &task.span, position, length) or <int64_t>length
    produced = piece_produce(response.queue, task, position // size, length // size,
                             bounce_of(response.queue))
    return device_queue_finish(response.queue) or produced


cdef int make_part(Endpoint* ep, Response* response) noexcept nogil:
    """Runs produce_part on the blocking thread, with the endpoint unlocked."""
    cdef KernelTimer timer
    execute_finish(ep)  # a queued launch may hold the memory that the part needs
    blocking_begin(ep)
    kernel_timer_start(&timer)
    cdef int64_t produced = produce_part(ep, response)
    kernel_timer_stop(&timer)
    response.has_part = produced != 0
    response.source = contiguous(bounce_of(response.queue) if produced > 0 else NULL,
                                 max(produced, 0))
    if produced < 0:
        response.error, response.reason = -produced, strdup(last_error())
    return blocking_end(ep)


cdef int send_response(Endpoint* ep, Response* response) noexcept nogil:
    cdef Frame frame = Frame(FRAME_RESPONSE, FRAME_STRIPED if response.striped else 0, 0, 0, 0,
                             response.sequence, response.source.length, response.value)
    if response.error:
        frame.flags, frame.value = RESPONSE_FAILED, response.error
        frame.ext = strlen(response.reason) if response.reason != NULL else 0
    elif has_parts_to_make(response):
        frame.flags = RESPONSE_PARTIAL
    response.started, response.has_part = frame.flags != RESPONSE_PARTIAL, False
    ep.target.snapshots_held -= response.snapshot
    # A copy is freed, or filled again, as soon as the link has taken it.
    cdef unsigned stable = SKIFF_SEND_STABLE if response.window != NULL and response.alone else 0
    if stable and tx_is_zero_copy(ep, &response.source):
        windows_note_exposed(ep)
    return tx_frame(ep, &frame, response.reason, &response.source, stable)


cdef inline int send_header(Endpoint* ep, unsigned kind, uint64_t offset) noexcept nogil:
    cdef Frame frame = Frame(kind, 0, 0, 0, 0, offset, 0, tags_taken(ep))
    if not tx_reserve(ep, 0):
        return fail_memory()
    tx_put(ep, &frame, NULL, 0)
    return 0


cdef int acknowledge(Endpoint* ep) noexcept nogil:
    """Acknowledges all requests served so far. No response may be queued. 0 if it sent nothing."""
    if (ep.target.requests_acknowledged == ep.target.requests_applied or ep.rx_frame.work_queued
            or ep.target.acks_withheld):
        return 0
    ep.target.requests_acknowledged = ep.target.requests_applied
    return send_header(ep, FRAME_RESPONSE, ep.target.requests_applied) or 1


cdef int send_responses(Endpoint* ep) noexcept nogil:
    """Adds responses to tx while it takes them, and returns a measure of that work."""
    check_locked(ep)
    cdef Response* response
    cdef int count = 0
    cdef int result
    while not (tx_has_payload(ep) or ep.run.is_blocking):
        response = ep.target.first_response
        if response != NULL and response.started:
            pop_response(ep)
            continue
        if not tx_is_ready(ep):
            break
        if has_fence_to_report(ep):
            ep.target.fences_reported += 1
            result = send_header(ep, FRAME_PEER_FENCED, 0)
        elif response == NULL:
            result = acknowledge(ep)
            if result == 0:
                break
        elif has_parts_to_make(response) and not response.has_part:
            if may_block_or_stall(ep):
                return make_part(ep, response) or count + <int>BOUNCE_SIZE
            break
        else:
            result = send_response(ep, response)
        if result < 0:
            return result
        count += 1
    return count


cdef void drop_responses(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    while ep.target.first_response != NULL:
        pop_response(ep)


cdef bint respond_before_blocking(Endpoint* ep) noexcept nogil:
    """Whether earlier responses should be sent before a long wait. True once for each request."""
    if (ep.rx_frame.has_responded or ep.rx_frame.header.flags & FRAME_CHAINED
            or (ep.target.requests_acknowledged == ep.target.requests_applied
                and ep.target.first_response == NULL and tx_is_empty(ep))):
        return False
    ep.rx_frame.has_responded = True
    pass_again(ep)
    return True
