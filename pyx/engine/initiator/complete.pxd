from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint

cdef extern void note_answered(Endpoint* ep, uint64_t sequence) noexcept nogil
cdef extern void complete_ops(Endpoint* ep) noexcept nogil
cdef extern int answer_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t answer_pieces(Endpoint* ep) noexcept nogil
cdef extern int64_t answer_step(Endpoint* ep) noexcept nogil
cdef extern int take_peer_fenced(Endpoint* ep) noexcept nogil
cdef extern int fail_as_peer_says(const Endpoint* ep, int code) noexcept nogil
