from pyx.engine.core.types cimport Endpoint

cdef extern void watch_clear(Endpoint* ep) noexcept nogil
