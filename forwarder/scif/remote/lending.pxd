from forwarder.scif.common.wire cimport Wire
from forwarder.scif.order cimport Order


# Replies to a BORROW, and sends the pages if it is granted.
cdef extern void lend_windows(Wire* wire, const Order* order) noexcept nogil
