from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request
from pyx.includes.api cimport skiff_settings


# Returns the epd. It takes over the settings.
cdef extern int gateway_open(skiff_settings* settings) noexcept nogil
cdef extern int64_t gateway_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil
cdef extern void gateway_close(Endpoint* endpoint) noexcept nogil
