from libc.stdint cimport int64_t

from pyx.engine.model cimport Endpoint, Op
from pyx.engine.wire cimport Frame

cdef extern Frame request_frame(const Op* op) noexcept nogil
cdef extern int64_t issue_ops(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void complete_ops(Endpoint* ep) noexcept nogil
cdef extern int answer_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t answer_step(Endpoint* ep) noexcept nogil
cdef extern int take_peer_fenced(Endpoint* ep) noexcept nogil
