from pyx.engine.core.types cimport Endpoint, Listener, Window

# Each needs the lock of the window's owner. The caller then adds the window to the table.
cdef extern int window_place(Endpoint* ep, Window* window, bint is_fixed) noexcept nogil
cdef extern int window_place_in_listener(Listener* listener, Window* window) noexcept nogil
