"""Moves a piece between a bounce buffer and a span, and runs its operation or kernel on the way."""
from libc.errno cimport EINVAL
from libc.string cimport memcpy

from pyx.base.errors cimport fail
from pyx.engine.core.frame_codec cimport local_length
from pyx.engine.pipeline.ipc_source cimport ipc_source_enter, ipc_source_leave
from pyx.engine.pipeline.range_lock cimport task_lock, task_unlock
from pyx.fused.kernels.kernel cimport Kernel, kernel_run_piece
from pyx.fused.kernels.timer cimport KernelTimer, kernel_timer_start, kernel_timer_stop
from pyx.fused.ops.builtin cimport type_size
from pyx.fused.ops.device_launch cimport device_op_copy
from pyx.fused.ops.spans cimport Fusion, conversion, spans_copy, spans_fuse
from pyx.includes.api cimport SKIFF_CONST, SKIFF_CUDA, SKIFF_MAX_PARAMETERS
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, device_queue_clear, device_queue_copy, device_queue_finish,
)
from pyx.memory.devices cimport ipc_close, ipc_open
from pyx.memory.memory_ops cimport Address, Value
from pyx.memory.span cimport (
    Extent, Row, address_in, contiguous, span_at, span_gather, span_is_staged, span_measure,
    span_row, span_scatter,
)

cdef enum:
    MAX_KERNEL_BOUNCE = 64 << 10


cdef inline bint kernel_uses_bounce(const DeviceQueue* queue, uint64_t length) noexcept nogil:
    """Whether a GPU's kernel should access the bounce buffer itself. For so few bytes that is
    quicker than a switch between its copy engine and its cores."""
    return (length <= MAX_KERNEL_BOUNCE and queue.device != NULL
            and queue.device.ops.code == SKIFF_CUDA)


cdef int copy_with_bounce(DeviceQueue* queue, const Span* span, uint64_t position, uint64_t length,
                          bint storing) noexcept nogil:
    cdef Span bounce = contiguous(bounce_of(queue), length)
    copy = spans_copy
    if queue.batching and kernel_uses_bounce(queue, length):
        bounce.device, copy = queue.device, device_op_copy
    if storing:
        return copy(queue, span, position, &bounce, 0, length)
    return copy(queue, &bounce, 0, span, position, length)


cdef int convert_with_bounce(DeviceQueue* queue, const Span* span, uint64_t position,
                             uint64_t length, bint storing) noexcept nogil:
    cdef Span memory = span[0]
    cdef Span packed = (contiguous(bounce_of(queue), length) if span.device == NULL
                        else span_at(&queue.scratch[queue.current], length, NULL))
    cdef uint64_t count = length // type_size(span.wire_type)
    cdef Fusion fusion = (conversion(span.type, span.wire_type) if storing
                          else conversion(span.wire_type, span.type))
    memory.length = local_length(span.length, span.wire_type, span.type)
    position = local_length(position, span.wire_type, span.type)
    if storing:
        return ((copy_with_bounce(queue, &packed, 0, length, True) if span.device != NULL else 0)
                or spans_fuse(queue, &fusion, &memory, position, &packed, 0, count))
    return (spans_fuse(queue, &fusion, &packed, 0, &memory, position, count)
            or (copy_with_bounce(queue, &packed, 0, length, False) if span.device != NULL else 0))


cdef int piece_store(DeviceQueue* queue, const Span* target, uint64_t position,
                     uint64_t length) noexcept nogil:
    if not span_is_staged(target):
        span_scatter(target, position, bounce_of(queue), length)
        return 0
    move = convert_with_bounce if target.wire_type else copy_with_bounce
    cdef int result = device_queue_finish(queue) if queue.bounce_in_use else 0
    result = result or move(queue, target, position, length, True)
    queue.bounce_in_use, queue.current = queue.busy, not queue.current
    return result


cdef int piece_fetch(DeviceQueue* queue, const Span* source, uint64_t position,
                     uint64_t length) noexcept nogil:
    if not span_is_staged(source):
        span_gather(source, position, bounce_of(queue), length)
        return 0
    move = convert_with_bounce if source.wire_type else copy_with_bounce
    cdef int result = move(queue, source, position, length, False)
    return device_queue_finish(queue) or result


cdef inline bint would_change_ipc_source(const Task* task) noexcept nogil:
    """A kernel may use its source as scratch, but an IPC source is the initiator's own array."""
    return task.ipc_source != NULL and not task.kernel.parameters[1].flags & SKIFF_CONST


cdef int make_contiguous(DeviceQueue* queue, const Span* span, uint64_t position, uint64_t length,
                         size_t size, int scratch, bint must_copy, Address* start) noexcept nogil:
    """Gives a kernel these bytes contiguous and aligned. Returns 1 if it copied them to scratch."""
    cdef Row row = span_row(span, position, length)
    cdef Span copy = span_at(&queue.scratch[scratch], length, NULL)
    if row.size == length and <size_t>row.start % size == 0 and not must_copy:
        start[0] = address_in(span, row.start - span.base)
        return 0
    start[0] = queue.scratch[scratch]
    return spans_copy(queue, &copy, 0, span, position, length) or 1


cdef int64_t run_piece(DeviceQueue* queue, const Task* task, const Value* values, uint64_t first,
                       uint64_t count, char* packed) noexcept nogil:
    cdef Span in_window = task.span
    in_window.base -= <size_t>task.windows[0].start.at
    return kernel_run_piece(<Kernel*>task.kernel, queue, values, &in_window, first, count, packed)


cdef inline int lock_elements(const Task* task, DeviceQueue* queue, uint64_t first, uint64_t count,
                              bint writing) noexcept nogil:
    cdef size_t size = type_size(task.fusion.type)
    return task_lock(task, queue, first * size, count * size, writing)


cdef int run_kernel_step(DeviceQueue* queue, const Task* task, Value* values, const Span* source,
                         uint64_t source_position, uint64_t first, uint64_t count) noexcept nogil:
    cdef size_t size = type_size(task.fusion.type)
    cdef size_t source_size = type_size(task.fusion.source_type)
    cdef Span copy = span_at(&queue.scratch[1], count * size, NULL)
    cdef int result = make_contiguous(queue, source, source_position, count * source_size,
                                      source_size, 0, would_change_ipc_source(task),
                                      &values[1].pointer)
    if result < 0:
        return result
    cdef int copied = make_contiguous(queue, &task.span, first * size, copy.length, size, 1, False,
                                      &values[0].pointer)
    if copied < 0:
        return copied
    result = <int>min(run_piece(queue, task, values, first, count, NULL), 0)
    if result == 0 and copied:
        return spans_copy(queue, &task.span, first * size, &copy, 0, copy.length)
    return result


cdef int run_kernel(DeviceQueue* queue, const Task* task, const Span* source, uint64_t first,
                    uint64_t count) noexcept nogil:
    cdef Value values[SKIFF_MAX_PARAMETERS]
    cdef size_t size = type_size(task.fusion.type)
    cdef size_t source_size = type_size(task.fusion.source_type)
    cdef bint in_place = (task.span.layout == NULL and <size_t>task.span.base % size == 0
                          and source.layout == NULL and <size_t>source.base % source_size == 0
                          and not would_change_ipc_source(task))
    cdef uint64_t max_step = count if in_place and queue.device != NULL else piece_elements(task)
    cdef uint64_t step, done = 0
    cdef int result = 0
    memcpy(values, task.values, task.kernel.parameter_count * sizeof(Value))
    while done < count and result == 0:
        step = min(count - done, max_step)
        if task.overlaps:
            # A block that comes twice must see what was done to it the first time.
            step = span_row(&task.span, (first + done) * size, step * size).size // size
        result = run_kernel_step(queue, task, values, source, done * source_size, first + done,
                                 step)
        done += step
    return result


cdef int fuse_locked(DeviceQueue* queue, const Task* task, const Span* source, uint64_t first,
                     uint64_t count) noexcept nogil:
    """Runs the task's kernel or built-in operation. The caller has called task_lock."""
    if task.kernel != NULL:
        return run_kernel(queue, task, source, first, count)
    return spans_fuse(queue, &task.fusion, &task.span, first * type_size(task.fusion.type), source,
                      0, count)


cdef int piece_fuse(DeviceQueue* queue, const Task* task, uint64_t position,
                    uint64_t length) noexcept nogil:
    cdef size_t size = type_size(task.fusion.source_type)
    cdef Address arrived = Address(NULL, NULL, bounce_of(queue))
    cdef Span source = contiguous(arrived.at, length)
    cdef int result = lock_elements(task, queue, position // size, length // size, True)
    if kernel_uses_bounce(queue, length):
        source.device = queue.device
    elif queue.device != NULL:
        source = span_at(&queue.scratch[0], length, NULL)
        result = result or device_queue_copy(queue, &queue.scratch[0], &arrived, length)
    result = result or fuse_locked(queue, task, &source, position // size, length // size)
    return task_unlock(queue) or result


cdef int piece_apply(DeviceQueue* queue, const Task* task, uint64_t position,
                     uint64_t length) noexcept nogil:
    cdef KernelTimer timer
    kernel_timer_start(&timer)
    cdef int result = (piece_store(queue, &task.span, position, length) if task.plain
                       else piece_fuse(queue, task, position, length))
    kernel_timer_stop(&timer)
    return result


cdef int apply_ipc_source(const Endpoint* ep, DeviceQueue* queue, Task* task) noexcept nogil:
    cdef Address start
    cdef uint64_t before, after
    cdef Extent reach
    cdef int result = (span_measure(&task.source, &reach)
                       or ipc_open(&task.ipc_source.ipc_key, task.device, &start, &before, &after))
    if result < 0:
        return result
    task.source = span_at(&start, task.source.length, task.source.layout)
    if (task.plain or start.device != task.device or reach.low < -<int64_t>before
            or reach.high > <int64_t>after):
        result = fail(EINVAL, "the source of the write is not where it was said to be")
    else:
        result = (lock_elements(task, queue, task.ipc_source.first, task.ipc_source.count, True)
                  or ipc_source_enter(ep))
        if result == 0:
            result = fuse_locked(queue, task, &task.source, task.ipc_source.first,
                                 task.ipc_source.count)
            result = device_queue_finish(queue) or result
            ipc_source_leave(ep)
        result = task_unlock(queue) or result
    ipc_close(&start, True)
    return result


cdef uint64_t piece_elements(const Task* task) noexcept nogil:
    return BOUNCE_SIZE // max(type_size(task.fusion.type), type_size(task.fusion.source_type))


cdef int64_t piece_produce(DeviceQueue* queue, const Task* task, uint64_t first, uint64_t count,
                           char* packed) noexcept nogil:
    cdef Value values[SKIFF_MAX_PARAMETERS]
    cdef size_t size = type_size(task.fusion.type)
    if count == 0:
        return 0
    memcpy(values, task.values, task.kernel.parameter_count * sizeof(Value))
    values[0].pointer = queue.scratch[0]
    # What the kernel leaves unassigned would show the bytes of the queue's last user.
    cdef int64_t kept = (lock_elements(task, queue, first, count, False)
                         or device_queue_clear(queue, &queue.scratch[0],
                                               count * type_size(task.fusion.source_type))
                         or make_contiguous(queue, &task.span, first * size, count * size, size, 1,
                                            False, &values[1].pointer))
    if kept >= 0:
        kept = run_piece(queue, task, values, first, count, packed)
    kept = task_unlock(queue) or kept
    return kept if kept < 0 else kept * <int64_t>type_size(task.fusion.source_type)
