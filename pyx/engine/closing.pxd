from pyx.engine.model cimport Endpoint

cdef extern void farewell_begin(Endpoint* ep) noexcept nogil
cdef extern void farewell_await(Endpoint* ep, double deadline) noexcept nogil
cdef extern void endpoint_disconnect(Endpoint* ep) noexcept nogil
cdef extern void endpoint_await_release(Endpoint* ep, double deadline) noexcept nogil
