from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_window_spec

cdef extern bint is_allotment(const skiff_window_spec* spec) noexcept nogil

# Without the endpoint's lock.
cdef extern void allotments_end(Endpoint* ep) noexcept nogil
