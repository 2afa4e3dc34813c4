"""Send and receive."""
from libc.errno cimport EFAULT, ENOTCONN, ETIMEDOUT
from libc.stdint cimport int64_t

from forwarder.scif.base.syscall cimport accessible, restarts, translate
from forwarder.scif.request cimport RECV
from pyx.includes.api cimport SKIFF_FOREVER, skiff_stream_recv, skiff_stream_send
from pyx.includes.atomic cimport atomic_get


cdef int move_bytes(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef void* data = <void*>order.local
    if not atomic_get(&endpoint.linked):
        return -ENOTCONN
    if not accessible(data, order.length, order.verb == RECV):
        return -EFAULT
    cdef double timeout = SKIFF_FOREVER if order.flags else 0
    cdef int64_t result
    while True:
        if order.verb == RECV:
            result = skiff_stream_recv(endpoint.link, data, order.length, timeout)
        else:
            result = skiff_stream_send(endpoint.link, data, order.length, timeout)
        if not restarts(result):
            return 0 if result == -ETIMEDOUT else translate(result)
