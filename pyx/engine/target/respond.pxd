from pyx.engine.core.types cimport Endpoint

cdef extern int queue_answer(Endpoint* ep) noexcept nogil
cdef extern int acknowledge(Endpoint* ep) noexcept nogil
cdef extern int send_answers(Endpoint* ep) noexcept nogil
cdef extern void drop_answers(Endpoint* ep) noexcept nogil
cdef extern bint runner_replies_first(Endpoint* ep) noexcept nogil


cdef inline bint has_fence_to_report(const Endpoint* ep) noexcept nogil:
    return ep.target.fences_reported != ep.initiator.fences_for_peer
