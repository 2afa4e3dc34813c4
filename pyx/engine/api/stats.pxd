from pyx.engine.core.types cimport Endpoint, Listener

cdef extern void count_departure(Listener* listener, Endpoint* ep) noexcept nogil
