from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


# Carries out the order on the epd's endpoint. A failure is a negative errno value.
cdef extern int64_t carry_out(int epd, Order* order) noexcept nogil
# The same in SCIF's form: a failure is -1 and sets errno, and a success leaves errno alone.
cdef extern int64_t perform(int epd, Order* order) noexcept nogil
# A call whose result its arguments decide, provided that the epd is one.
cdef extern int answer(int epd, int result) noexcept nogil

# Ends the endpoint, and every wait on it.
cdef extern void endpoint_end(Endpoint* endpoint) noexcept nogil
# Waits for transfers that are under way, when the process exits.
cdef extern void endpoint_drain(Endpoint* endpoint) noexcept nogil
