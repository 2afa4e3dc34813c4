from pyx.engine.core.types cimport Endpoint
from pyx.includes.closing_api cimport Closing

ctypedef int (*CloseStep)(void* handle, Closing* closing) noexcept nogil

cdef extern Closing closing_within(double timeout) noexcept nogil
cdef extern void endpoint_disconnect(Endpoint* ep) noexcept nogil
cdef extern int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil
cdef extern int close_in_steps(CloseStep step, void* handle, double timeout) noexcept nogil
