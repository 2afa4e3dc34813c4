from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_transfer

# A prepared op is in no queue yet. Call op_discard on it if it gets no further.
cdef extern int op_prepare(Op* prepared, Endpoint* ep,
                           const skiff_transfer* transfer) noexcept nogil
# With the endpoint locked.
cdef extern int op_check(Op* prepared) noexcept nogil
cdef extern int op_select_path(Op* prepared) noexcept nogil
