from pyx.engine.core.types cimport Endpoint, Op, Report
from pyx.includes.api cimport skiff_transfer

# With the endpoint locked.
cdef extern int post(Endpoint* ep, const skiff_transfer* given, unsigned flags, Report report,
                     Op** request) noexcept nogil
cdef extern int post_prepared(Op* prepared, Op** request) noexcept nogil
