from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_transfer

# With the endpoint locked.
cdef extern int frame_op(Endpoint* ep, Op* op) noexcept nogil
cdef extern void frame_inline(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
cdef extern void op_skip(Op* op) noexcept nogil
