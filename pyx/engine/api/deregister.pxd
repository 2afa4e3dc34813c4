# No endpoint may be locked. A listener's windows need the listener's lock.
from pyx.engine.core.types cimport Listener, Window
cdef extern void window_deregister(Window* window) noexcept nogil
cdef extern void listener_deregister_all(Listener* listener) noexcept nogil
