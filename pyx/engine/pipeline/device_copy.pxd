from libc.stdint cimport uint64_t

from pyx.fused.ops.spans cimport Fusion
from pyx.includes.api cimport skiff_settings
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span

# Copies the same range of two spans, one of them on `device`, and waits for it. It needs no lock.
cdef extern int device_copy(const skiff_settings* settings, Device* device, const Span* target,
                            const Span* source, uint64_t position, uint64_t length) noexcept nogil

# For two whole spans on one device.
cdef extern int device_convert(const skiff_settings* settings, const Fusion* fusion,
                               const Span* target, const Span* source) noexcept nogil
