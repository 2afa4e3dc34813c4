from pyx.engine.core.types cimport Endpoint, Window

# Needs the endpoint's lock.
cdef extern void window_add_or_fail(Endpoint* ep, Window* window) noexcept nogil
