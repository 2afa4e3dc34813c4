from pyx.engine.core.types cimport Endpoint

cdef extern void blocking_thread_start(Endpoint* ep) noexcept nogil
