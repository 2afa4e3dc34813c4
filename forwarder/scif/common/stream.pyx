"""A stream of bytes to another process, which signals do not interrupt."""
from libc.errno cimport ECONNRESET, EINTR, errno
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from forwarder.scif.request cimport RECV, SEND, Reply
from pyx.includes.api cimport SKIFF_FOREVER, skiff_stream_recv, skiff_stream_send
from pyx.includes.linux cimport MSG_NOSIGNAL, recv, send
from pyx.includes.passing cimport send_descriptors, take_descriptors


cdef void wire_init(Wire* wire, skiff_endpoint* link, int socket) noexcept nogil:
    wire.link, wire.socket, wire.broken, wire.buffered = link, socket, False, 0


cdef int64_t move_some(Wire* wire, char* data, size_t length, bint sending) noexcept nogil:
    if wire.link != NULL and sending:
        return skiff_stream_send(wire.link, data, length, SKIFF_FOREVER)
    if wire.link != NULL:
        return skiff_stream_recv(wire.link, data, length, SKIFF_FOREVER)
    cdef ssize_t moved = (send(wire.socket, data, length, MSG_NOSIGNAL) if sending
                          else recv(wire.socket, data, length, 0))
    return -errno if moved < 0 else moved


cdef bint move_rest(Wire* wire, const void* data, size_t length, int64_t first,
                    bint sending) noexcept nogil:
    """`first` is the result of an attempt that has been made, or EINTR."""
    cdef size_t done = 0
    cdef int64_t moved = first
    while not wire.broken:
        wire.broken = moved <= 0 and moved != -EINTR
        done += max(moved, 0)
        if wire.broken or done == length:
            break
        moved = move_some(wire, <char*>data + done, length - done, sending)
    return not wire.broken


cdef void wire_flush(Wire* wire) noexcept nogil:
    move_rest(wire, wire.buffer, wire.buffered, -EINTR, True)
    wire.buffered = 0


cdef void wire_put(Wire* wire, const void* data, size_t length) noexcept nogil:
    if length > WIRE_BUFFER - wire.buffered:
        wire_flush(wire)
    if length > WIRE_BUFFER:
        move_rest(wire, data, length, -EINTR, True)
    elif length > 0:
        memcpy(wire.buffer + wire.buffered, data, length)
        wire.buffered += length


cdef bint wire_get(Wire* wire, void* data, size_t length) noexcept nogil:
    wire_flush(wire)
    return move_rest(wire, data, length, -EINTR, False)


cdef void wire_put_file(Wire* wire, const void* data, size_t length, int file) noexcept nogil:
    cdef int64_t sent = -EINTR
    wire_flush(wire)
    while file >= 0 and sent == -EINTR and not wire.broken:
        sent = send_descriptors(wire.socket, data, length, &file, 1)
        sent = -errno if sent < 0 else sent
    move_rest(wire, data, length, sent, True)


cdef bint wire_get_file(Wire* wire, void* data, size_t length, int* file) noexcept nogil:
    cdef int64_t received = -EINTR
    file[0] = -1
    wire_flush(wire)
    while received == -EINTR and not wire.broken:
        received = take_descriptors(wire.socket, data, length, file, 1)
        received = -errno if received < 0 else received
    return move_rest(wire, data, length, received, False)


cdef void wire_put_reply(Wire* wire, const Order* order, int64_t result) noexcept nogil:
    cdef Reply reply
    reply.result = result
    memcpy(reply.values, order.values, sizeof(reply.values))
    wire_put(wire, &reply, sizeof(reply))


cdef int64_t wire_get_reply(Wire* wire, Order* order) noexcept nogil:
    cdef Reply reply
    if not wire_get(wire, &reply, sizeof(reply)):
        return -ECONNRESET
    if order.verb in (SEND, RECV) and reply.result > <int64_t>order.length:
        wire.broken = True
        return -ECONNRESET
    memcpy(order.values, reply.values, sizeof(reply.values))
    return reply.result
