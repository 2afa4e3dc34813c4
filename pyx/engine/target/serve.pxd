from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Arrival, Endpoint, Window
from pyx.engine.core.wire cimport Frame
from pyx.includes.transport_api cimport skiff_errand
from pyx.memory.layout cimport Pattern
from pyx.memory.span cimport Span

cdef extern int find_target(Endpoint* ep, const Frame* frame, Pattern* pattern, Window** found,
                            Span* target) noexcept nogil
cdef extern void arrival_fail(Arrival* arrival, int result) noexcept nogil
cdef extern int serve_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t serve_step(Endpoint* ep) noexcept nogil
cdef extern int serve_end(Endpoint* ep) noexcept nogil
cdef extern int serve_errand(void* endpoint, const skiff_errand* errand) noexcept nogil
cdef extern int take_fence_peer(Endpoint* ep) noexcept nogil
cdef extern void serve_revoke(Endpoint* ep, Window* window) noexcept nogil
