from libc.stdint cimport int64_t

from pyx.engine.model cimport Endpoint
from transports.contract cimport skiff_errand

cdef extern int serve_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t serve_step(Endpoint* ep) noexcept nogil
cdef extern int serve_end(Endpoint* ep) noexcept nogil
cdef extern int serve_errand(void* endpoint, const skiff_errand* errand) noexcept nogil
cdef extern int take_fence_peer(Endpoint* ep) noexcept nogil
cdef extern int send_answers(Endpoint* ep) noexcept nogil
cdef extern void drop_answers(Endpoint* ep) noexcept nogil
