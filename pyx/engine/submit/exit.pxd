from pyx.engine.core.types cimport Endpoint

# These add an endpoint to those that exit flushes, and remove it. They need no lock.
cdef extern void exit_register(Endpoint* ep) noexcept nogil
cdef extern void exit_deregister(Endpoint* ep) noexcept nogil
# With the endpoint locked, and only if its exit_state is not 0.
cdef extern void exit_note_post(Endpoint* ep, unsigned kind) noexcept nogil
