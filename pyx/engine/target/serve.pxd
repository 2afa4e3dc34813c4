from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Arrival, Endpoint, Window
from pyx.engine.core.wire cimport Frame, Pattern
from pyx.memory.span cimport Span
from transports.contract cimport skiff_errand

cdef extern int find_target(Endpoint* ep, const Frame* frame, Pattern* pattern, Window** found,
                            Span* target) noexcept nogil
cdef extern void arrival_fail(Arrival* arrival, int result) noexcept nogil
cdef extern int serve_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t serve_step(Endpoint* ep) noexcept nogil
cdef extern int serve_end(Endpoint* ep) noexcept nogil
cdef extern int serve_errand(void* endpoint, const skiff_errand* errand) noexcept nogil
cdef extern int take_fence_peer(Endpoint* ep) noexcept nogil
