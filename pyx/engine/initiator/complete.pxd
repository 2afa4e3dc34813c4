from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.engine.core.wire cimport Frame

cdef extern void note_confirmed(Endpoint* ep, uint64_t sequence) noexcept nogil
cdef extern void complete_ops(Endpoint* ep) noexcept nogil
cdef extern int handle_peer_fenced(Endpoint* ep) noexcept nogil
cdef extern int fail_as_peer_says(const Endpoint* ep, int code) noexcept nogil
cdef extern void fail_ops(Endpoint* ep, int result) noexcept nogil
cdef extern int response_match(Endpoint* ep, const Frame* frame, Op** out) noexcept nogil
