"""Serves a request that needs a device, a kernel or a long wait, on the blocking thread."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memcmp, memcpy

from pyx.base.errors cimport fail_memory
from pyx.engine.core.blocking cimport blocking_begin, blocking_end, may_block_or_stall
from pyx.engine.core.frame_codec cimport local_length
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport AT_BODY, AT_PIECES, AT_STRIPES, RxFrame, Task
from pyx.engine.core.upcalls cimport remote_alloc_serve, triggered_install
from pyx.engine.core.wire cimport FRAME_CHAINED, FRAME_SNAPSHOT, FRAME_STRIPED, Frame, is_request
from pyx.engine.link.rx cimport rx_into
from pyx.engine.pipeline.range_lock cimport task_lock, task_unlock
from pyx.engine.pipeline.staging cimport (
    apply_ipc_source, bounce_of, piece_apply, piece_fetch, piece_produce, piece_store,
)
from pyx.engine.pipeline.task cimport (
    task_await_streams, task_check_open, task_has_other_stream, task_launch,
)
from pyx.engine.target.respond cimport respond_before_blocking
from pyx.engine.target.serve cimport rx_frame_fail, update_element
from pyx.fused.kernels.kernel cimport kernel_is_prepared, kernel_prepare
from pyx.fused.kernels.timer cimport KernelTimer, kernel_timer_start, kernel_timer_stop
from pyx.fused.ops.builtin cimport reduce_start, type_size
from pyx.fused.ops.spans cimport spans_reduce
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_DEALLOCATE, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_LEAVE, SKIFF_NOTIFY,
    SKIFF_NO_STREAM, SKIFF_READ, SKIFF_REDUCE, SKIFF_SIGNAL, SKIFF_WRITE,
)
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, DeviceQueue, device_queue_batch, device_queue_finish, device_queue_get,
    device_queue_put,
)
from pyx.memory.span cimport Span, contiguous, span_is_disjoint


cdef void finish_queue(RxFrame* rx_frame) noexcept nogil:
    """Waits for the work on the device queue, and returns the queue to its pool."""
    if rx_frame.queue != NULL:
        rx_frame_fail(rx_frame, device_queue_finish(rx_frame.queue))
        device_queue_put(rx_frame.queue)
        rx_frame.queue = NULL


cdef unsigned next_step_kind(const Endpoint* ep) noexcept nogil:
    """The kind of a posted chain's next step if its header has arrived, or else 0. This step's work
    may then stay queued, so that a chain waits for its device only once.
    """
    cdef Frame following
    if ep.rx.available < sizeof(Frame) or ep.rx_frame.header.flags & SKIFF_NOTIFY:
        return 0
    memcpy(&following, ep.rx.bytes, sizeof(Frame))
    return following.kind if is_request(following.kind) and following.flags & FRAME_CHAINED else 0


cdef void finish_or_keep_queue(RxFrame* rx_frame, bint may_stay_queued) noexcept nogil:
    if not may_stay_queued or rx_frame.error or rx_frame.queue == NULL or not rx_frame.queue.busy:
        finish_queue(rx_frame)


cdef int take_snapshot(RxFrame* rx_frame, const Task* task) noexcept nogil:
    cdef uint64_t length = task.span.length
    cdef int64_t produced
    if task.kernel != NULL:
        length = local_length(length, task.fusion.type, task.fusion.source_type)
    rx_frame.snapshot = <char*>malloc(length + 1)
    if rx_frame.snapshot == NULL:
        return fail_memory()
    if task.kernel != NULL:
        produced = piece_produce(rx_frame.queue, task, 0,
                                 task.span.length // type_size(task.fusion.type), rx_frame.snapshot)
    else:
        produced = piece_fetch(rx_frame.queue, &task.span, 0, length) or <int64_t>length
        memcpy(rx_frame.snapshot, bounce_of(rx_frame.queue), length)
    rx_frame.snapshot_length = max(produced, 0)
    return <int>min(produced, 0)


cdef int run_atomic(RxFrame* rx_frame, const Task* task) noexcept nogil:
    """The element is copied to the host and back, so that no kernel has to be compiled."""
    cdef const Frame* frame = &rx_frame.header
    cdef DeviceQueue* queue = rx_frame.queue
    cdef int result = (task_lock(task, queue, 0, frame.length, True)
                       or piece_fetch(queue, &task.span, 0, frame.length))
    cdef char* element = bounce_of(queue)
    if result == 0:
        update_element(frame, task.ext, element, &rx_frame.value)
    if result == 0 and memcmp(element, &rx_frame.value, frame.length) != 0:
        result = piece_store(queue, &task.span, 0, frame.length)
    return task_unlock(queue) or result


cdef int run_reduction(RxFrame* rx_frame, const Task* task) noexcept nogil:
    cdef const Frame* frame = &rx_frame.header
    reduce_start(frame.op, frame.type, &rx_frame.value)
    cdef int result = (task_lock(task, rx_frame.queue, 0, frame.length, False)
                       or spans_reduce(rx_frame.queue, frame.op, frame.type, &task.span, 0,
                                       frame.length // type_size(frame.type), &rx_frame.value))
    return task_unlock(rx_frame.queue) or result


cdef int run_request(Endpoint* ep, Task* task) noexcept nogil:
    """Does all of the request that needs nothing from the link."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    if frame.kind == SKIFF_LAUNCH:
        return task_launch(task, rx_frame.queue)
    if frame.kind == SKIFF_WRITE:
        task.overlaps = task.kernel != NULL and not span_is_disjoint(&task.span)
        return apply_ipc_source(ep, rx_frame.queue, task) if task.ipc_source != NULL else 0
    if frame.kind == SKIFF_READ:
        return take_snapshot(rx_frame, task) if frame.flags & FRAME_SNAPSHOT else 0
    if frame.kind == SKIFF_REDUCE:
        return run_reduction(rx_frame, task)
    if frame.kind == SKIFF_SIGNAL:
        memcpy(bounce_of(rx_frame.queue), &frame.value, frame.length)
        return piece_store(rx_frame.queue, &task.span, 0, frame.length)
    return run_atomic(rx_frame, task)


cdef int unlock_before_wait(RxFrame* rx_frame, const Task* task) noexcept nogil:
    """Earlier steps' launches hold the update lock while they are queued. Finish them if this step
    may have to wait for a window's stream, or for the compiler.
    """
    cdef DeviceQueue* queue = rx_frame.queue
    if (queue != NULL and queue.locked != NULL
            and (task_has_other_stream(task, rx_frame.awaited_stream)
                 or (task.kernel != NULL and not kernel_is_prepared(task.kernel, queue)))):
        return device_queue_finish(queue)
    return 0


cdef int start_task(Endpoint* ep, Task* task, bint may_stay_queued) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    if not rx_frame.work_queued:
        rx_frame.awaited_stream = SKIFF_NO_STREAM
    cdef int result = (unlock_before_wait(rx_frame, task)
                       or task_await_streams(task, &rx_frame.awaited_stream, &ep.error))
    if result < 0 or rx_frame.header.kind == SKIFF_FENCE:
        return result
    if rx_frame.queue == NULL:
        result = device_queue_get(task.device, ep.settings, &rx_frame.queue)
    if result == 0 and task.kernel != NULL:
        result = kernel_prepare(task.kernel, rx_frame.queue)
    if result == 0 and may_stay_queued and rx_frame.header.kind == SKIFF_LAUNCH:
        device_queue_batch(rx_frame.queue)
    return result or run_request(ep, task)


cdef int serve_control_request(Endpoint* ep) noexcept nogil:
    """Allocates or frees a window for the peer, or installs a triggered chain."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    if rx_frame.header.kind == SKIFF_ALLOCATE or rx_frame.header.kind == SKIFF_DEALLOCATE:
        return remote_alloc_serve(ep, &rx_frame.header, rx_frame.ext, &rx_frame.value.u64)
    if rx_frame.header.kind == SKIFF_LEAVE:
        return triggered_install(ep, &rx_frame.header, &rx_frame.ext)
    return 0


cdef int64_t execute_task(Endpoint* ep) noexcept nogil:
    """The stage AT_TASK. It unlocks the endpoint while it works."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Task* task = rx_frame.task
    cdef unsigned kind = rx_frame.header.kind
    cdef KernelTimer timer
    if not may_block_or_stall(ep):
        return 0
    if (not (kind == SKIFF_WRITE and task != NULL and task.kernel == NULL)
            and respond_before_blocking(ep)):
        return 0
    cdef bint has_payload = kind == SKIFF_WRITE and rx_frame.length > 0
    cdef bint striped = has_payload and rx_frame.header.flags & FRAME_STRIPED
    cdef bint may_stay_queued = (kind in (SKIFF_WRITE, SKIFF_LAUNCH) and not has_payload
                                 and next_step_kind(ep) != 0)
    cdef bint awaits_payload = has_payload and ep.rx.available < rx_frame.length
    blocking_begin(ep)
    kernel_timer_start(&timer)
    if rx_frame.queue != NULL and (task == NULL or task.device != rx_frame.queue.device):
        finish_queue(rx_frame)
    if task != NULL and not rx_frame.error:
        rx_frame_fail(rx_frame, start_task(ep, task, may_stay_queued))
    cdef bint in_pieces = has_payload and task != NULL and not (striped or rx_frame.error)
    if not in_pieces:
        finish_or_keep_queue(rx_frame, may_stay_queued)
    elif awaits_payload and rx_frame.queue.locked != NULL:
        rx_frame_fail(rx_frame, device_queue_finish(rx_frame.queue))
    kernel_timer_stop(&timer)
    if task == NULL and not rx_frame.error:
        rx_frame_fail(rx_frame, serve_control_request(ep))
    rx_frame.stage = AT_PIECES if in_pieces else AT_STRIPES if striped else AT_BODY
    return blocking_end(ep) or 1


cdef int64_t bounce_fill(Endpoint* ep) noexcept nogil:
    """Receives more of the piece that starts at `rx_frame.position` into the bounce buffer."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Span bounce = contiguous(bounce_of(rx_frame.queue),
                                  min(rx_frame.length - rx_frame.position, <uint64_t>BOUNCE_SIZE))
    cdef uint64_t before = rx_frame.received
    cdef uint64_t filled = before - rx_frame.position
    cdef int64_t moved = 1
    while moved > 0 and filled < bounce.length:
        moved = rx_into(ep, &bounce, filled, bounce.length - filled)
        filled += max(moved, 0)
    rx_frame.received = rx_frame.position + filled
    return <int64_t>(rx_frame.received - before) or min(moved, 0)


cdef int64_t execute_pieces(Endpoint* ep) noexcept nogil:
    """The stage AT_PIECES: receives and applies the next piece of a write."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    if not may_block_or_stall(ep):
        return 0
    cdef uint64_t position = rx_frame.position
    cdef uint64_t length = min(rx_frame.length - position, <uint64_t>BOUNCE_SIZE)
    cdef int64_t moved = bounce_fill(ep)
    if rx_frame.received < position + length:
        return moved
    rx_frame.position = rx_frame.received
    cdef bint is_last = rx_frame.position == rx_frame.length
    cdef unsigned following = next_step_kind(ep) if is_last else 0
    if following == SKIFF_LAUNCH:
        device_queue_batch(rx_frame.queue)
    blocking_begin(ep)
    if not rx_frame.error:
        rx_frame_fail(rx_frame, task_check_open(rx_frame.task)
                      or piece_apply(rx_frame.queue, rx_frame.task, position, length))
    if is_last or rx_frame.error:
        finish_or_keep_queue(rx_frame, following != 0)
        rx_frame.position, rx_frame.stage = rx_frame.received, AT_BODY
    return blocking_end(ep) or <int64_t>length


cdef void execute_finish(Endpoint* ep) noexcept nogil:
    """Finishes what is still queued on a device, so that no other thread has to wait for it."""
    check_locked(ep)
    if ep.rx_frame.queue != NULL and ep.rx_frame.queue.busy:
        blocking_begin(ep)
        rx_frame_fail(&ep.rx_frame, device_queue_finish(ep.rx_frame.queue))
        blocking_end(ep)
