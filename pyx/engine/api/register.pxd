from pyx.engine.core.types cimport Endpoint, Window

# Adds the window to the endpoint and sends its announcement. Needs the endpoint's lock.
cdef extern int window_add_and_send(Endpoint* ep, Window* window) noexcept nogil
