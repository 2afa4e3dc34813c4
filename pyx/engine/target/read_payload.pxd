from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

# The stages of a response, with the endpoint locked.
cdef extern int response_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t response_pieces(Endpoint* ep) noexcept nogil
cdef extern int64_t response_step(Endpoint* ep) noexcept nogil
