from pyx.engine.core.types cimport Endpoint
from pyx.includes.closing_api cimport Closing

cdef extern Closing closing_within(double timeout) noexcept nogil
cdef extern void endpoint_disconnect(Endpoint* ep) noexcept nogil
cdef extern int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil
