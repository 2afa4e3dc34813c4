from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern int64_t issue_ops(Endpoint* ep, int64_t budget) noexcept nogil
