from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op

# With the endpoint locked. The op is done on return, even if that takes ending the endpoint.
cdef extern void op_cancel(Op* op) noexcept nogil
cdef extern uint64_t op_fused_progress(const Op* op) noexcept nogil
