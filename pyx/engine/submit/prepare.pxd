# A draft is an op that is not yet in any queue. Discard it if it gets no further.
from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_transfer

cdef extern int op_prepare(Op* prepared, Endpoint* ep,
                           const skiff_transfer* transfer) noexcept nogil
cdef extern int op_check(Op* prepared) noexcept nogil
cdef extern int op_select_path(Op* prepared) noexcept nogil
