# Chooses a new window's offset, and checks its name. The caller then adds it to the table.
from pyx.engine.core.types cimport Endpoint, Listener, Window

# Each needs the lock of the window's owner.
cdef extern int window_place(Endpoint* ep, Window* window, bint is_fixed) noexcept nogil
cdef extern int window_place_in_listener(Listener* listener, Window* window) noexcept nogil
