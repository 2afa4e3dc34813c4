"""Send and receive."""
from libc.errno cimport EFAULT, EINVAL, ENOTCONN, ETIMEDOUT
from libc.stdint cimport int64_t

from forwarder.scif.abi cimport SCIF_SEND_BLOCK
from forwarder.scif.calls cimport accessible, restarts, translate
from forwarder.scif.endpoint cimport Call, Endpoint, call_begin, call_end
from pyx.api cimport SKIFF_FOREVER, skiff_stream_recv, skiff_stream_send
from pyx.atomic cimport atomic_get


cdef int move_bytes(Endpoint* endpoint, void* data, int length, int flags,
                    bint receiving) noexcept nogil:
    if length == 0:
        return 0
    if length < 0 or (flags and not flags & SCIF_SEND_BLOCK):
        return -EINVAL
    if not atomic_get(&endpoint.linked):
        return -ENOTCONN
    if not accessible(data, length, receiving):
        return -EFAULT
    cdef double timeout = SKIFF_FOREVER if flags else 0
    cdef int64_t result
    while True:
        if receiving:
            result = skiff_stream_recv(endpoint.link, data, length, timeout)
        else:
            result = skiff_stream_send(endpoint.link, data, length, timeout)
        if not restarts(result):
            return 0 if result == -ETIMEDOUT else translate(result)


cdef public int scif_send(int epd, void* data, int length, int flags) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    return call_end(&call, move_bytes(call.endpoint, data, length, flags, False))


cdef public int scif_recv(int epd, void* data, int length, int flags) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    return call_end(&call, move_bytes(call.endpoint, data, length, flags, True))
