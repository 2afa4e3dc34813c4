from libc.stdint cimport int64_t

from forwarder.scif.request cimport Order
from pyx.includes.api cimport skiff_endpoint


cdef enum:
    WIRE_BUFFER = 16 << 10

cdef struct Wire:
    skiff_endpoint* link  # NULL if it is the socket
    int socket
    bint broken  # for good
    size_t buffered
    char buffer[WIRE_BUFFER]

cdef extern void wire_init(Wire* wire, skiff_endpoint* link, int socket) noexcept nogil
cdef extern void wire_put(Wire* wire, const void* data, size_t length) noexcept nogil
cdef extern void wire_flush(Wire* wire) noexcept nogil
# It flushes first, and says whether the bytes came. A wire that breaks leaves the rest untouched.
cdef extern bint wire_get(Wire* wire, void* data, size_t length) noexcept nogil
# On a socket. The descriptor may be -1.
cdef extern void wire_put_file(Wire* wire, const void* data, size_t length, int file) noexcept nogil
cdef extern bint wire_get_file(Wire* wire, void* data, size_t length, int* file) noexcept nogil

cdef extern void wire_put_reply(Wire* wire, const Order* order, int64_t result) noexcept nogil
# Stores the values in the order. ECONNRESET if the wire is broken.
cdef extern int64_t wire_get_reply(Wire* wire, Order* order) noexcept nogil
