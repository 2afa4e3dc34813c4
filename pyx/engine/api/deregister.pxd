from pyx.engine.core.types cimport Window

cdef extern void window_withdraw(Window* window) noexcept nogil
