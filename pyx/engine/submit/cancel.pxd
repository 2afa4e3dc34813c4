from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op

# With the endpoint locked. op_cancel may unlock it meanwhile.
cdef extern void op_cancel(Op* op) noexcept nogil
cdef extern uint64_t op_fused_progress(const Op* op) noexcept nogil
