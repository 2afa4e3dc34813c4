from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_window_spec

# Whether the window is being registered for a peer's allocation. Needs no lock.
cdef extern bint is_remote_alloc(const skiff_window_spec* spec) noexcept nogil

# Call it with no lock held.
cdef extern void remote_allocs_end(Endpoint* ep) noexcept nogil
