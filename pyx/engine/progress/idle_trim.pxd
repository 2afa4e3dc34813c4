from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern void idle_trim_note_traffic(Endpoint* ep) noexcept nogil
cdef extern void idle_trim_if_due(Endpoint* ep) noexcept nogil
# On the control thread, without that lock.
cdef extern bint idle_trim_tick(Endpoint* ep, double elapsed) noexcept nogil
