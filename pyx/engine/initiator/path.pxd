from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.transport_api cimport SKIFF_LINK_ADDRESSES

# With the endpoint locked.
cdef extern void choose_path(Op* op) noexcept nogil


cdef inline bint spans_windows(const Endpoint* ep) noexcept nogil:
    """Whether one call of the transport's put or get can reach several windows."""
    return ep.link.transport.traits & SKIFF_LINK_ADDRESSES and ep.link.transport.start == NULL
