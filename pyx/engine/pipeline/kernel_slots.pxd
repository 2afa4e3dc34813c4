from pyx.engine.core.types cimport Endpoint, Op
from pyx.fused.kernels.kernel cimport Kernel

cdef extern int slot_assign(Endpoint* ep, Op* op) noexcept nogil
cdef extern int take_define(Endpoint* ep) noexcept nogil
cdef extern int slot_kernel(const Endpoint* ep, unsigned slot, Kernel** kernel) noexcept nogil
cdef extern void slots_clear(Endpoint* ep) noexcept nogil
