from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern void blocking_thread_start(Endpoint* ep) noexcept nogil
