from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_allocation, skiff_window_spec

cdef extern int order_write(const skiff_allocation* given, char** extra,
                            size_t* size) noexcept nogil
cdef extern bint is_allotment(const skiff_window_spec* spec) noexcept nogil

# Without the endpoint's lock.
cdef extern int allotment_make(Endpoint* ep, const char* extra, size_t size,
                               uint64_t* offset) noexcept nogil
cdef extern int allotment_free(Endpoint* ep, uint64_t offset) noexcept nogil
cdef extern void allotments_end(Endpoint* ep) noexcept nogil
