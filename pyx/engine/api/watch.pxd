from pyx.engine.core.types cimport Endpoint

# For an endpoint that is being freed, so it needs no lock.
cdef extern void watch_clear(Endpoint* ep) noexcept nogil
