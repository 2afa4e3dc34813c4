from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


# Runs the request on the epd's endpoint. A failure is a negative errno value.
cdef extern int64_t epd_call(int epd, Request* req) noexcept nogil
# The same in SCIF's form: a failure is -1 and sets errno, and a success leaves errno alone.
cdef extern int64_t api_call(int epd, Request* req) noexcept nogil
# Returns in SCIF's form a result that the arguments have decided, unless the epd is invalid.
cdef extern int api_return(int epd, int result) noexcept nogil

# Disconnects the endpoint and ends every wait on it, after its last close.
cdef extern void endpoint_close(Endpoint* endpoint) noexcept nogil
# Waits for transfers that are under way, when the process exits.
cdef extern void endpoint_drain(Endpoint* endpoint) noexcept nogil
