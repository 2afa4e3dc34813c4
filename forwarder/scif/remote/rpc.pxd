from libc.stdint cimport int64_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Stream
from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef struct Call:
    Endpoint* endpoint
    int epd
    Stream* stream
    # Sends the request once. The server does not wait for the peer.
    int64_t (*once)(Endpoint* endpoint, Stream* stream, Request* req) noexcept nogil

# Sends one request and waits for its response. Changes to `shadows` go with PUSH and PULL.
cdef extern int64_t rpc_call(Stream* stream, Request* req, Shadow* shadows) noexcept nogil
# Runs a read or a write as a pipeline of pieces.
cdef extern int rpc_transfer(Stream* stream, const Request* req, Shadow* shadows) noexcept nogil
cdef extern int64_t blocking_call(Call call, Request* req) noexcept nogil
