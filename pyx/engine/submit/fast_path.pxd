from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_endpoint, skiff_transfer

# With the endpoint locked.
cdef extern bint fast_copy(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
cdef extern Op* fast_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil

# For groups, which order their own accesses. If mapped_borrow succeeds, the peer's window at
# `offset` is mapped at `place`, and the endpoint stays locked until mapped_return.
cdef extern int mapped_borrow(skiff_endpoint* endpoint, uint64_t offset,
                              char** place) noexcept nogil
cdef extern void mapped_return(skiff_endpoint* endpoint, unsigned kind,
                               uint64_t length) noexcept nogil
