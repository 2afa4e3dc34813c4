from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_endpoint, skiff_transfer

# With the endpoint locked.
cdef extern bint fast_copy(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
cdef extern Op* fast_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil

# For groups, which order their own accesses. If mapped_acquire succeeds, the peer's window at
# `offset` is mapped at `place`, and the endpoint stays locked until mapped_release.
cdef extern int mapped_acquire(skiff_endpoint* endpoint, uint64_t offset,
                               char** place) noexcept nogil
cdef extern void mapped_release(skiff_endpoint* endpoint, unsigned kind,
                                uint64_t length) noexcept nogil
cdef extern bint fast_direct(Endpoint* ep, Op* prepared) noexcept nogil
