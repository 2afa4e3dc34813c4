from pyx.engine.core.types cimport Endpoint, Window

cdef extern int window_grant(Endpoint* ep, Window* window) noexcept nogil
