# A draft is an op that is not yet in any queue. Discard it if it gets no further.
from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_transfer

cdef extern int draft_from(Op* draft, Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
cdef extern int draft_check(Op* draft) noexcept nogil
cdef extern int draft_aim(Op* draft) noexcept nogil
