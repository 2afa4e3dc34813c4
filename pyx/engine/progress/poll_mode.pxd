from pyx.engine.core.types cimport Endpoint

cdef enum:
    POLL_MODE_TICK_MS = 1  # how often a progress thread checks the endpoints in poll mode

# With the endpoint locked.
cdef extern void poll_mode_note_call(Endpoint* ep) noexcept nogil
cdef extern void poll_mode_note_poll(Endpoint* ep) noexcept nogil
cdef extern void poll_mode_note_coalesced(Endpoint* ep, int count) noexcept nogil
cdef extern bint is_in_poll_mode(const Endpoint* ep) noexcept nogil
cdef extern bint poll_mode_suits(Endpoint* ep, double time) noexcept nogil
# On the progress thread, without that lock.
cdef extern bint poll_mode_tick(Endpoint* ep, double time) noexcept nogil
