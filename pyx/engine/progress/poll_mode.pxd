from pyx.engine.core.types cimport Endpoint

cdef enum:
    POLL_MODE_TICK_MS = 1  # how often a worker looks at lapsed endpoints

cdef extern void poll_mode_note_return(Endpoint* ep) noexcept nogil
cdef extern void poll_mode_note_poll(Endpoint* ep) noexcept nogil
cdef extern bint is_in_poll_mode(const Endpoint* ep) noexcept nogil
cdef extern bint poll_mode_suits(Endpoint* ep, double time) noexcept nogil
cdef extern bint poll_mode_goes_on(Endpoint* ep, double time) noexcept nogil
cdef extern void poll_mode_judge(Endpoint* ep, bint peer_was_waiting) noexcept nogil
cdef extern void poll_mode_note_coalesced(Endpoint* ep, int count) noexcept nogil
