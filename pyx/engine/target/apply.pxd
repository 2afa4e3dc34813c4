from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.wire cimport Frame
from pyx.includes.api cimport skiff_scalar

# With the endpoint locked. Each applies the next piece and returns its length: 0 if it must wait.
cdef extern int64_t apply_fused_write(Endpoint* ep) noexcept nogil
cdef extern int64_t apply_reduction(Endpoint* ep) noexcept nogil
cdef extern int64_t apply_atomic(Endpoint* ep) noexcept nogil

# With the update lock.
cdef extern void update_element(const Frame* frame, const void* expected, char* element,
                                skiff_scalar* old) noexcept nogil
