from pyx.engine.core.types cimport Endpoint, Listener

# With the locks of both.
cdef extern void count_departure(Listener* listener, Endpoint* ep) noexcept nogil
