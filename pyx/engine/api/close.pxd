from pyx.engine.core.types cimport Endpoint, Window
from pyx.includes.closing_api cimport Closing

# Returns 0, a negative errno value, or a positive CLOSING_* value if it must be called again.
ctypedef int (*CloseStep)(void* handle, Closing* closing) noexcept nogil

# Call these with no lock held.
cdef extern int close_in_steps(CloseStep step, void* handle, double timeout) noexcept nogil
cdef extern void endpoint_disconnect(Endpoint* ep) noexcept nogil
cdef extern int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil

# A listener's window needs the listener's lock. No endpoint may be locked.
cdef extern void window_deregister(Window* window) noexcept nogil
