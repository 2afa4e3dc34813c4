"""Runs the built-in operations on spans: on the host row by row, and on a device as kernels."""
from libc.stdint cimport uint16_t

from pyx.fused.ops.builtin cimport fused_apply, reduce_more, type_size
from pyx.fused.ops.convert cimport CONVERT_STEP, floats_round, floats_widen
from pyx.fused.ops.device_launch cimport device_op_copy, device_op_fuse, device_op_reduce
from pyx.includes.api cimport SKIFF_COPY, SKIFF_FLOAT32
from pyx.memory.device_queue cimport BOUNCE_SIZE, device_queue_copy, device_queue_finish
from pyx.memory.memory_ops cimport Address
from pyx.memory.span cimport Row, span_at, span_copy, span_gather, span_row, span_scatter


cdef enum:
    FEW_BLOCKS = 2  # as many copies as this cost no more than a launch
    STAGED_BLOCK = 256 << 10  # longer blocks cross the bus directly


cdef inline Row elements_at(const Span* span, uint64_t position, uint64_t count,
                            size_t size) noexcept nogil:
    """The evenly spaced elements from `position` on, `count` at most."""
    cdef Row row = span_row(span, position, count * size)
    return row if row.size == size else Row(row.start, row.size // size, size, size)


cdef void convert_into(const Fusion* fusion, Row target, Row source) noexcept nogil:
    """For at most CONVERT_STEP elements. The operation is in the target's type."""
    cdef float numbers[CONVERT_STEP]
    cdef uint16_t rounded[CONVERT_STEP]
    cdef char* converted = <char*>numbers if fusion.type == SKIFF_FLOAT32 else <char*>rounded
    floats_widen(fusion.source_type, numbers, source.start, source.stride, source.count)
    if fusion.op == SKIFF_COPY:
        floats_round(fusion.type, target.start, target.stride, numbers, source.count)
        return
    if fusion.type != SKIFF_FLOAT32:
        floats_round(fusion.type, converted, sizeof(uint16_t), numbers, source.count)
    fused_apply(fusion.op, fusion.type, target.start, target.stride, converted, source.count,
                &fusion.scale if fusion.scaled else NULL)


cdef int spans_fuse(DeviceQueue* queue, const Fusion* fusion, const Span* target,
                    uint64_t target_position, const Span* source, uint64_t source_position,
                    uint64_t count) noexcept nogil:
    if target.device != NULL:
        return device_op_fuse(queue, fusion, target, target_position, source, source_position,
                              count)
    cdef size_t size = type_size(fusion.type)
    cdef size_t source_size = type_size(fusion.source_type)
    cdef Row run, incoming
    while count > 0:
        run = elements_at(target, target_position, count, size)
        if fusion.source_type != fusion.type:
            incoming = elements_at(source, source_position, min(run.count, <uint64_t>CONVERT_STEP),
                                   source_size)
            run.count = incoming.count
            convert_into(fusion, run, incoming)
        else:
            fused_apply(fusion.op, fusion.type, run.start, run.stride,
                        source.base + source_position, run.count,
                        &fusion.scale if fusion.scaled else NULL)
        target_position += run.count * size
        source_position += run.count * source_size
        count -= run.count
    return 0


cdef int spans_reduce(DeviceQueue* queue, unsigned op, unsigned type, const Span* source,
                      uint64_t position, uint64_t count, skiff_scalar* total) noexcept nogil:
    if source.device != NULL:
        return device_op_reduce(queue, op, type, source, position, count, total)
    cdef size_t size = type_size(type)
    cdef Row run
    while count > 0:
        run = elements_at(source, position, count, size)
        reduce_more(op, type, run.start, run.stride, run.count, total)
        position += run.count * size
        count -= run.count
    return 0


cdef void copy_on_host(const Span* target, uint64_t target_position, const Span* source,
                       uint64_t source_position, uint64_t length) noexcept nogil:
    cdef Row row
    if source.layout == NULL:
        span_scatter(target, target_position, source.base + source_position, length)
    elif target_position == source_position:
        span_copy(target, source, target_position, length)
    else:
        while length > 0:
            row = span_row(target, target_position, length)
            span_gather(source, source_position, row.start, row.size)
            target_position += row.size
            source_position += row.size
            length -= row.size


cdef inline Address address_of(const Span* span, uint64_t position,
                               uint64_t* length) noexcept nogil:
    """Also lowers `length` to what is contiguous there."""
    cdef Row row = span_row(span, position, length[0])
    length[0] = row.size
    return Address(span.device, <void*>span.buffer, row.start)


cdef int copy_by_blocks(DeviceQueue* queue, const Span* target,
                        uint64_t target_position, const Span* source, uint64_t source_position,
                        uint64_t length) noexcept nogil:
    cdef Address to, origin
    cdef uint64_t step, done = 0
    cdef int result = 0
    while done < length and result == 0:
        step = length - done
        to = address_of(target, target_position + done, &step)
        origin = address_of(source, source_position + done, &step)
        result = device_queue_copy(queue, &to, &origin, step)
        done += step
    return result


cdef inline bint has_few_blocks(const Span* span, uint64_t length) noexcept nogil:
    return span.layout == NULL or length // FEW_BLOCKS <= span.layout.block


cdef int copy_staged(DeviceQueue* queue, const Span* target, uint64_t target_position,
                     const Span* source, uint64_t source_position, uint64_t length) noexcept nogil:
    cdef Span stage = span_at(&queue.spare[1], BOUNCE_SIZE, NULL)
    cdef uint64_t step, done = 0
    cdef int result = 0
    while done < length and result == 0:
        step = min(length - done, <uint64_t>BOUNCE_SIZE)
        result = (spans_copy(queue, &stage, 0, source, source_position + done, step)
                  or spans_copy(queue, target, target_position + done, &stage, 0, step))
        done += step
    return result


cdef int spans_copy(DeviceQueue* queue, const Span* target, uint64_t target_position,
                    const Span* source, uint64_t source_position, uint64_t length) noexcept nogil:
    cdef int result = 0
    if length == 0:
        return 0
    if target.device == NULL and source.device == NULL:
        if queue != NULL:
            result = device_queue_finish(queue)
        if result == 0:
            copy_on_host(target, target_position, source, source_position, length)
        return result
    cdef const Span* on_device = target if target.device == queue.device else source
    if target.device == source.device == queue.device:
        if not (has_few_blocks(target, length) and has_few_blocks(source, length)):
            return device_op_copy(queue, target, target_position, source, source_position, length)
    elif (on_device.device == queue.device and not has_few_blocks(on_device, length)
          and on_device.layout.block < STAGED_BLOCK):
        return copy_staged(queue, target, target_position, source, source_position, length)
    return copy_by_blocks(queue, target, target_position, source, source_position, length)
