from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.engine.core.wire cimport Frame

# With the endpoint locked.
cdef extern int response_match(Endpoint* ep, const Frame* frame, Op** out) noexcept nogil
cdef extern void note_confirmed(Endpoint* ep, uint64_t sequence) noexcept nogil
cdef extern void complete_ops(Endpoint* ep) noexcept nogil
cdef extern int handle_peer_fenced(Endpoint* ep) noexcept nogil
cdef extern void fail_ops(Endpoint* ep, int result) noexcept nogil

# These record the last error, and return -code. The second reads the rx frame, so needs the lock.
cdef extern int fail_refused(int code) noexcept nogil
cdef extern int fail_with_peer_reason(const Endpoint* ep, int code) noexcept nogil
