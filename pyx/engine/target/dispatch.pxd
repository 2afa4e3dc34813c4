from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_DEALLOCATE, SKIFF_FENCE, SKIFF_LAUNCH,
    SKIFF_READ, SKIFF_WRITE,
)

cdef extern int64_t receive_frames(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void arrival_clear(Endpoint* ep) noexcept nogil


cdef inline bint is_request(unsigned kind) noexcept nogil:
    return (SKIFF_WRITE <= kind <= SKIFF_FENCE
            or (SKIFF_LAUNCH <= kind <= SKIFF_DEALLOCATE and kind != SKIFF_CHAIN))


cdef inline bint wants_reply(unsigned kind) noexcept nogil:
    """Whether the request gets an answer of its own even when it succeeds."""
    return SKIFF_READ <= kind <= SKIFF_COMPARE_SWAP or kind == SKIFF_ALLOCATE
