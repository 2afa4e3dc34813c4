# The built-in operations on spans, on the host or on a device. On a device they queue their work on
# the lane, whose device it is, and compile at first use. Callers hold the update lock if need be.
#
# Spans may have any pattern. Where a target's blocks overlap, the result is that of taking them in
# order. On a device, elements that are not aligned give EINVAL. Positions count a span's own bytes.
from libc.stdint cimport uint64_t

from pyx.includes.api cimport skiff_scalar
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

# target = op(target, scale * source). `op` may be SKIFF_COPY if the source is widened.
cdef struct Fusion:
    unsigned op
    unsigned type
    unsigned source_type  # `type`, or a 16-bit float for SKIFF_FLOAT32
    bint scaled
    skiff_scalar scale

# A side that is not where the lane is goes through its staging memory, a block at a time.
cdef extern int spans_copy(DeviceQueue* queue, const Span* target,
                           uint64_t target_position, const Span* source, uint64_t source_position,
                           uint64_t length) noexcept nogil
# Both are where the lane is. On the host the source is contiguous, and `lane` may be NULL.
cdef extern int spans_fuse(DeviceQueue* queue, const Fusion* fusion, const Span* target,
                           uint64_t target_position, const Span* source, uint64_t source_position,
                           uint64_t count) noexcept nogil
# Folds `count` elements into a total from reduce_start, and finishes the lane, which is as above.
cdef extern int spans_reduce(DeviceQueue* queue, unsigned op, unsigned type, const Span* source,
                             uint64_t position, uint64_t count, skiff_scalar* total) noexcept nogil
