from libc.stdint cimport uint64_t

from pyx.fused.analysis.linear cimport Facts
from pyx.fused.kernels.kernel cimport Kernel
from pyx.includes.api cimport skiff_scalar

# How many elements of the pointer parameter `number` the kernel may use as x[i], if i runs up to
# `count`. `values` has one for each parameter.
cdef extern uint64_t conditions_bound(const Kernel* kernel, unsigned number,
                                      const skiff_scalar* values, uint64_t count) noexcept nogil
# Whether element `facts.element` is certain to execute that token of the body.
cdef extern bint is_always_reached(const Facts* facts, int token) noexcept nogil
