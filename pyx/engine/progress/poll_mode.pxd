from pyx.engine.core.types cimport Endpoint

cdef enum:
    LAPSE_MILLISECONDS = 1  # how often a worker looks at lapsed endpoints

cdef extern void lapse_note_return(Endpoint* ep) noexcept nogil
cdef extern void lapse_note_poll(Endpoint* ep) noexcept nogil
cdef extern bint is_lapsed(const Endpoint* ep) noexcept nogil
cdef extern bint lapse_suits(Endpoint* ep, double time) noexcept nogil
cdef extern bint lapse_goes_on(Endpoint* ep, double time) noexcept nogil
cdef extern void lapse_judge(Endpoint* ep, bint peer_was_waiting) noexcept nogil
cdef extern void lapse_note_joins(Endpoint* ep, int count) noexcept nogil
