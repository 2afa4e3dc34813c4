from libc.stdint cimport int64_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Wire
from forwarder.scif.request cimport Order


# One order with its bytes, and its reply. Changes to `shadows` travel if the order says so.
cdef extern int64_t errand_ask(Wire* wire, Order* order, Shadow* shadows) noexcept nogil
# A read or a write, in pieces that overlap each other's journeys.
cdef extern int errand_transfer(Wire* wire, const Order* order, Shadow* shadows) noexcept nogil
