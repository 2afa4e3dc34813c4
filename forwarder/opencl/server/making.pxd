from forwarder.opencl.protocol cimport Order
from forwarder.opencl.server.model cimport Request, Session


cdef extern int make_context(Session* session, const Request* request) noexcept nogil
# For an order that is not answered. A failure stays in the slot.
cdef extern void make_quietly(Session* session, const Order* order) noexcept nogil
