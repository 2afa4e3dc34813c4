from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_window_spec

cdef extern bint is_remote_alloc(const skiff_window_spec* spec) noexcept nogil

# Without the endpoint's lock.
cdef extern void remote_allocs_end(Endpoint* ep) noexcept nogil
