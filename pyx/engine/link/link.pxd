from libc.stdint cimport uint32_t, uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.transport_api cimport skiff_transport
from pyx.memory.registration_cache cimport CachedRange, registration_for

# Before link_open, with the control lock only. `stripe_transport` is NULL unless the engine opens
# the stripes.
cdef extern void link_configure(Endpoint* ep, bint encrypted,
                                const skiff_transport* stripe_transport,
                                bint may_stripe) noexcept nogil

# These need the endpoint's lock.
cdef extern void link_open(Endpoint* ep, const skiff_transport* transport,
                           void* link) noexcept nogil
cdef extern void link_close(Endpoint* ep) noexcept nogil
cdef extern void link_trim_buffers(Endpoint* ep) noexcept nogil

# So do these. stripes_request has the client dial the stripes, and returns 1 if it has put a frame
# at the head of the queue. handle_stripes takes FRAME_STRIPES.
cdef extern int stripes_request(Endpoint* ep) noexcept nogil
cdef extern int handle_stripes(Endpoint* ep) noexcept nogil

# For the client's control thread, without the endpoint's lock. The first is False unless stripes
# are wanted. The second tells the listener which have opened, by a bit for each.
cdef extern bint stripes_begin_dialling(Endpoint* ep) noexcept nogil
cdef extern void stripes_report(Endpoint* ep, uint32_t opened, bint late) noexcept nogil


cdef inline void* link_registration(Endpoint* ep, CachedRange* cached, const char* memory,
                                    uint64_t* length) noexcept nogil:
    return registration_for(&ep.link.registrations, cached, memory, length)
