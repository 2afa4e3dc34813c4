from pyx.engine.core.types cimport Endpoint, Listener, Window
from pyx.includes.closing_api cimport Closing

# What is being closed: one window, or with no window all those of the listener or the endpoint.
cdef struct ReleaseScope:
    Window* window
    Listener* listener
    Endpoint* endpoint

# Returns 0, a negative errno value, or a positive CLOSING_* value if it must be called again.
ctypedef int (*CloseStep)(void* handle, Closing* closing) noexcept nogil

# Call these with no lock held.
cdef extern int close_in_steps(CloseStep step, void* handle, double timeout) noexcept nogil
cdef extern void endpoint_disconnect(Endpoint* ep) noexcept nogil
cdef extern int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil
cdef extern void release_set_deadline(Endpoint* ep) noexcept nogil
cdef extern int release_check(ReleaseScope scope) noexcept nogil
cdef extern int release_await(ReleaseScope scope, Closing* closing, double deadline) noexcept nogil

# Walks over the scope's endpoints. A listener stays locked until one of these returns NULL.
cdef extern Endpoint* first_peer(ReleaseScope scope) noexcept nogil
cdef extern Endpoint* next_peer(ReleaseScope scope, const Endpoint* ep) noexcept nogil

# Needs the endpoint's lock. True also if the endpoint has ended.
cdef extern bint has_released(Endpoint* ep, void* window) noexcept nogil


cdef inline ReleaseScope window_scope(Window* window) noexcept nogil:
    return ReleaseScope(window, window.listener, window.endpoint)
