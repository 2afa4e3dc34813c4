# The built-in operations on spans, on the host or on a device. On a device they only enqueue the
# work, and compile at first use. Callers hold the update lock if need be.
#
# Spans may have any layout. Where a target's blocks overlap, the result is that of taking them in
# order. On a device, elements that are not aligned give EINVAL. Positions count a span's own bytes.
from libc.stdint cimport uint64_t

from pyx.includes.api cimport SKIFF_COPY, skiff_scalar
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

# target = op(target, scale * source). `op` may be SKIFF_COPY if the source is converted.
cdef struct Fusion:
    unsigned op
    unsigned type
    unsigned source_type  # `type`, or another float if both are convertible
    bint scaled
    skiff_scalar scale

# A side that is not on the queue's device is copied block by block, through a staging buffer if the
# other side's blocks are small.
cdef extern int spans_copy(DeviceQueue* queue, const Span* target,
                           uint64_t target_position, const Span* source, uint64_t source_position,
                           uint64_t length) noexcept nogil
# Both spans are on the queue's device. On the host `queue` may be NULL, and a source that is not
# converted must be contiguous.
cdef extern int spans_fuse(DeviceQueue* queue, const Fusion* fusion, const Span* target,
                           uint64_t target_position, const Span* source, uint64_t source_position,
                           uint64_t count) noexcept nogil
# Reduces `count` elements into a total from reduce_start, and waits for the queue.
cdef extern int spans_reduce(DeviceQueue* queue, unsigned op, unsigned type, const Span* source,
                             uint64_t position, uint64_t count, skiff_scalar* total) noexcept nogil


cdef inline Fusion conversion(unsigned type, unsigned source_type) noexcept nogil:
    cdef Fusion fusion
    fusion.op, fusion.type, fusion.source_type = SKIFF_COPY, type, source_type
    fusion.scaled, fusion.scale.u64 = False, 0
    return fusion
