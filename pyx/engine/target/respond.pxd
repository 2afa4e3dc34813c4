from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern int queue_response(Endpoint* ep) noexcept nogil
cdef extern int acknowledge(Endpoint* ep) noexcept nogil
cdef extern int send_responses(Endpoint* ep) noexcept nogil
cdef extern bint respond_before_blocking(Endpoint* ep) noexcept nogil
cdef extern void drop_responses(Endpoint* ep) noexcept nogil


cdef inline bint has_fence_to_report(const Endpoint* ep) noexcept nogil:
    """Whether a fence that the peer asked for has ended, and the peer has yet to be told."""
    return ep.target.fences_reported != ep.initiator.fences_for_peer
