from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order
from pyx.includes.api cimport skiff_settings


# Returns the epd. It takes over the settings.
cdef extern int forwarded_open(skiff_settings* settings) noexcept nogil
cdef extern int64_t forwarded_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil
cdef extern void forwarded_end(Endpoint* endpoint) noexcept nogil
