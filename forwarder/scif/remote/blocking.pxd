from libc.stdint cimport int64_t

from forwarder.scif.common.stream cimport Stream
from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef struct Call:
    Endpoint* endpoint
    int epd
    Stream* stream
    # Sends the request once. The server does not wait for the peer.
    int64_t (*once)(Endpoint* endpoint, Stream* stream, Request* req) noexcept nogil

cdef extern int64_t blocking_call(Call call, Request* req) noexcept nogil
