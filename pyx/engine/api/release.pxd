from pyx.engine.core.types cimport Endpoint, Listener, Window
from pyx.includes.closing_api cimport Closing

# What is being closed: a window, or else all those of its owner.
cdef struct Subject:
    Window* window
    Listener* listener
    Endpoint* endpoint

cdef extern int release_await(Subject subject, Closing* closing, double deadline) noexcept nogil
cdef extern int release_check(Subject subject) noexcept nogil
cdef extern void release_expect(Endpoint* ep) noexcept nogil
