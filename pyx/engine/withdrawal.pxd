from pyx.engine.model cimport Window

cdef extern void window_withdraw(Window* window) noexcept nogil
cdef extern int window_await_release(Window* window, double deadline) noexcept nogil
