from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_settings
from pyx.includes.transport_api cimport skiff_transport

# Needs the control lock.
cdef extern Endpoint* endpoint_new(const skiff_settings* settings) noexcept nogil

# Locks the endpoint itself. `credit` is the size of the peer's message buffer.
cdef extern int endpoint_link(Endpoint* ep, const skiff_transport* transport, void* link,
                              uint64_t credit) noexcept nogil
