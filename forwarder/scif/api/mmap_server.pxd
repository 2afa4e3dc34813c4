from forwarder.scif.common.stream cimport Wire
from forwarder.scif.request cimport Order


# Replies to a BORROW, and sends the pages if it is granted.
cdef extern void lend_windows(Wire* wire, const Order* order) noexcept nogil
