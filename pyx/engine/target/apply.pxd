from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.wire cimport Frame
from pyx.includes.api cimport skiff_scalar

cdef extern void update_element(const Frame* frame, const void* expected, char* element,
                                skiff_scalar* old) noexcept nogil
# Each does the arrival's next piece and returns its length, or 0 if it must wait.
cdef extern int64_t apply_reduction(Endpoint* ep) noexcept nogil
cdef extern int64_t apply_arriving(Endpoint* ep) noexcept nogil
cdef extern int64_t apply_atomic(Endpoint* ep) noexcept nogil
