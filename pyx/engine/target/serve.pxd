from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, RxFrame, Window
from pyx.engine.core.wire cimport Frame
from pyx.includes.api cimport skiff_scalar
from pyx.includes.transport_api cimport skiff_errand
from pyx.memory.layout cimport Layout
from pyx.memory.span cimport Span

# With the endpoint locked. The first three are the stages of a request.
cdef extern int serve_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t serve_step(Endpoint* ep) noexcept nogil
cdef extern int serve_end(Endpoint* ep) noexcept nogil
cdef extern int find_target(Endpoint* ep, const Frame* frame, Layout* layout, Window** found,
                            Span* target) noexcept nogil
cdef extern int serve_inline_request(void* endpoint, const skiff_errand* request) noexcept nogil
cdef extern int handle_fence_peer(Endpoint* ep) noexcept nogil
cdef extern void serve_revoke(Endpoint* ep, Window* window) noexcept nogil

# These need no lock. The first records a failure.
cdef extern void rx_frame_fail(RxFrame* rx_frame, int result) noexcept nogil
cdef extern void drop_compound(RxFrame* rx_frame) noexcept nogil

# With the update lock.
cdef extern void update_element(const Frame* frame, const void* expected, char* element,
                                skiff_scalar* old) noexcept nogil
