from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_endpoint, skiff_transfer

cdef extern bint shortcut_takes(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil

# For the engine's own protocols, which order their accesses themselves. On success the peer's
# mapped window at `offset` is at `place`, and the endpoint is locked, until mapped_return.
cdef extern int mapped_borrow(skiff_endpoint* endpoint, uint64_t offset,
                              char** place) noexcept nogil
cdef extern void mapped_return(skiff_endpoint* endpoint, unsigned kind,
                               uint64_t length) noexcept nogil
cdef extern Op* small_frame_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
