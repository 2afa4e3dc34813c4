from libc.stdint cimport int64_t

from forwarder.scif.request cimport Request
from pyx.includes.api cimport skiff_endpoint


cdef enum:
    STREAM_BUFFER = 16 << 10

cdef struct Stream:
    skiff_endpoint* link  # NULL if the stream uses the socket
    int socket
    bint broken  # once set, it stays set
    size_t buffered
    char buffer[STREAM_BUFFER]

cdef extern void stream_init(Stream* stream, skiff_endpoint* link, int socket) noexcept nogil
cdef extern void stream_write(Stream* stream, const void* data, size_t length) noexcept nogil
cdef extern void stream_flush(Stream* stream) noexcept nogil
# It flushes first, and says whether all the bytes came. On failure the rest of `data` is untouched.
cdef extern bint stream_read(Stream* stream, void* data, size_t length) noexcept nogil
# These pass a descriptor too, which may be -1. They need a socket.
cdef extern void stream_write_fd(Stream* stream, const void* data, size_t length,
                                 int file) noexcept nogil
cdef extern bint stream_read_fd(Stream* stream, void* data, size_t length, int* file) noexcept nogil

cdef extern void write_response(Stream* stream, const Request* req, int64_t result) noexcept nogil
# Returns the result, and stores the values in the request. ECONNRESET if the stream is broken.
cdef extern int64_t read_response(Stream* stream, Request* req) noexcept nogil
