from libc.stdint cimport int64_t, uint64_t

from pyx.fused.kernels.kernel cimport Kernel
from pyx.includes.api cimport skiff_scalar

# Whether one element of a launch is sure to read, through the parameter `read`, what another
# stores at element i of `written`. The first points `distance` elements past the second.
cdef extern bint stencil_is_in_place(const Kernel* kernel, unsigned written, unsigned read,
                                     int64_t distance, const skiff_scalar* values,
                                     uint64_t count) noexcept nogil
