from pyx.api cimport skiff_transfer
from pyx.engine.model cimport Endpoint, Op, Report

cdef extern int post(Endpoint* ep, const skiff_transfer* transfer, unsigned flags, Report report,
                     Op** request) noexcept nogil
