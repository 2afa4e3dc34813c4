from pyx.engine.core.types cimport Window

# A listener's window needs the listener's lock. No endpoint may be locked.
cdef extern void window_deregister(Window* window) noexcept nogil
