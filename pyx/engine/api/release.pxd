from pyx.engine.core.types cimport Endpoint, Listener, Window
from pyx.includes.closing_api cimport Closing

# What is being closed: one window, or with no window all those of the listener or the endpoint.
cdef struct ReleaseScope:
    Window* window
    Listener* listener
    Endpoint* endpoint

# Call these with no lock held.
cdef extern void release_set_deadline(Endpoint* ep) noexcept nogil
cdef extern int release_check(ReleaseScope scope) noexcept nogil
cdef extern int release_await(ReleaseScope scope, Closing* closing, double deadline) noexcept nogil
