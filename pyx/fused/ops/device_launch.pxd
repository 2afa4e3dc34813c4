# The device's part of spans.pxd. Every span must be on the queue's device.
from libc.stdint cimport uint64_t

from pyx.fused.ops.spans cimport Fusion
from pyx.includes.api cimport skiff_scalar
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

cdef extern int device_op_copy(DeviceQueue* queue, const Span* target, uint64_t target_position,
                               const Span* source, uint64_t source_position,
                               uint64_t length) noexcept nogil
cdef extern int device_op_fuse(DeviceQueue* queue, const Fusion* fusion,
                               const Span* target, uint64_t target_position, const Span* source,
                               uint64_t source_position, uint64_t count) noexcept nogil
cdef extern int device_op_reduce(DeviceQueue* queue, unsigned op, unsigned type,
                                 const Span* source, uint64_t position, uint64_t count,
                                 skiff_scalar* total) noexcept nogil
