from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern int answer_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t answer_pieces(Endpoint* ep) noexcept nogil
cdef extern int64_t answer_step(Endpoint* ep) noexcept nogil
