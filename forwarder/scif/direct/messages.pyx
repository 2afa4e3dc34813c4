"""Send and receive on a direct endpoint."""
from libc.errno cimport EFAULT, ENOTCONN, ETIMEDOUT
from libc.stdint cimport int64_t

from forwarder.scif.base.syscall cimport is_accessible, should_restart, to_scif_error
from forwarder.scif.request cimport RECV
from pyx.includes.api cimport SKIFF_FOREVER, skiff_stream_recv, skiff_stream_send
from pyx.includes.atomic cimport atomic_get


cdef int send_or_recv(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef void* data = <void*>req.local
    if not atomic_get(&endpoint.connected):
        return -ENOTCONN
    if not is_accessible(data, req.length, req.opcode == RECV):
        return -EFAULT
    cdef double timeout = SKIFF_FOREVER if req.flags else 0
    cdef int64_t result
    while True:
        if req.opcode == RECV:
            result = skiff_stream_recv(endpoint.link, data, req.length, timeout)
        else:
            result = skiff_stream_send(endpoint.link, data, req.length, timeout)
        if not should_restart(result):
            return 0 if result == -ETIMEDOUT else to_scif_error(result)
