from pyx.engine.core.types cimport Window

cdef extern void window_deregister(Window* window) noexcept nogil
