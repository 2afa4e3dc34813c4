from pyx.engine.core.types cimport Endpoint, Listener, Window

cdef extern int window_place(Endpoint* ep, Window* window, bint is_fixed) noexcept nogil
cdef extern int window_place_in_listener(Listener* listener, Window* window) noexcept nogil
