"""A buffered byte stream to another process, on a link or a socket. Signals do not interrupt it."""
from libc.errno cimport ECONNRESET, EINTR, errno
from libc.string cimport memcpy

from forwarder.scif.request cimport RECV, SEND, Response
from pyx.includes.api cimport SKIFF_FOREVER, skiff_stream_recv, skiff_stream_send
from pyx.includes.linux cimport MSG_NOSIGNAL, recv, send
from pyx.includes.passing cimport send_descriptors, take_descriptors


cdef void stream_init(Stream* stream, skiff_endpoint* link, int socket) noexcept nogil:
    stream.link, stream.socket, stream.broken, stream.buffered = link, socket, False, 0


cdef int64_t io_once(Stream* stream, char* data, size_t length, bint sending) noexcept nogil:
    if stream.link != NULL and sending:
        return skiff_stream_send(stream.link, data, length, SKIFF_FOREVER)
    if stream.link != NULL:
        return skiff_stream_recv(stream.link, data, length, SKIFF_FOREVER)
    cdef ssize_t moved = (send(stream.socket, data, length, MSG_NOSIGNAL) if sending
                          else recv(stream.socket, data, length, 0))
    return -errno if moved < 0 else moved


cdef bint io_all(Stream* stream, const void* data, size_t length, int64_t first,
                 bint sending) noexcept nogil:
    """`first` is the result of an attempt already made, or -EINTR if there was none."""
    cdef size_t done = 0
    cdef int64_t moved = first
    while not stream.broken:
        stream.broken = moved <= 0 and moved != -EINTR
        done += max(moved, 0)
        if stream.broken or done == length:
            break
        moved = io_once(stream, <char*>data + done, length - done, sending)
    return not stream.broken


cdef void stream_flush(Stream* stream) noexcept nogil:
    io_all(stream, stream.buffer, stream.buffered, -EINTR, True)
    stream.buffered = 0


cdef void stream_write(Stream* stream, const void* data, size_t length) noexcept nogil:
    if length > STREAM_BUFFER - stream.buffered:
        stream_flush(stream)
    if length > STREAM_BUFFER:
        io_all(stream, data, length, -EINTR, True)
    elif length > 0:
        memcpy(stream.buffer + stream.buffered, data, length)
        stream.buffered += length


cdef bint stream_read(Stream* stream, void* data, size_t length) noexcept nogil:
    stream_flush(stream)
    return io_all(stream, data, length, -EINTR, False)


cdef void stream_write_fd(Stream* stream, const void* data, size_t length, int file) noexcept nogil:
    cdef int64_t sent = -EINTR
    stream_flush(stream)
    while file >= 0 and sent == -EINTR and not stream.broken:
        sent = send_descriptors(stream.socket, data, length, &file, 1)
        sent = -errno if sent < 0 else sent
    io_all(stream, data, length, sent, True)


cdef bint stream_read_fd(Stream* stream, void* data, size_t length, int* file) noexcept nogil:
    cdef int64_t received = -EINTR
    file[0] = -1
    stream_flush(stream)
    while received == -EINTR and not stream.broken:
        received = take_descriptors(stream.socket, data, length, file, 1)
        received = -errno if received < 0 else received
    return io_all(stream, data, length, received, False)


cdef void write_response(Stream* stream, const Request* req, int64_t result) noexcept nogil:
    cdef Response response
    response.result = result
    memcpy(response.values, req.values, sizeof(response.values))
    stream_write(stream, &response, sizeof(response))


cdef int64_t read_response(Stream* stream, Request* req) noexcept nogil:
    cdef Response response
    if not stream_read(stream, &response, sizeof(response)):
        return -ECONNRESET
    if req.opcode in (SEND, RECV) and response.result > <int64_t>req.length:
        stream.broken = True
        return -ECONNRESET
    memcpy(req.values, response.values, sizeof(response.values))
    return response.result
