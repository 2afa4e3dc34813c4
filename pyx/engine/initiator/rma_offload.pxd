from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Op

# With the endpoint locked.
cdef extern bint offload_suits(const Op* op) noexcept nogil
cdef extern int64_t offload_advance(Endpoint* ep, Op* op, int64_t budget) noexcept nogil
cdef extern int offload_submit(Endpoint* ep) noexcept nogil
cdef extern void offload_count_landed(Endpoint* ep) noexcept nogil
cdef extern void offload_end_read(Endpoint* ep, Op* op) noexcept nogil


cdef inline bint offload_is_busy(const Endpoint* ep) noexcept nogil:
    return ep.offload.landed < ep.offload.started


cdef inline bint offload_holds_frames(const Endpoint* ep) noexcept nogil:
    """Whether frames must wait for offloaded transfers, which they could otherwise pass."""
    return ep.offload.reads or (not ep.link.ordered and offload_is_busy(ep))
