from libc.errno cimport EIO, errno
from libc.stdint cimport int64_t, uint64_t, uint8_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Stream
from forwarder.scif.request cimport PIECE_SIZE, Request


# The gateway's state for one of a client's endpoints.
cdef struct Session:
    char buffer[PIECE_SIZE]  # first, so that the card's DMA finds it aligned
    int epd                  # the vendor's, or -1
    bint listening
    bint unconnected  # poll gives an error
    uint8_t events    # as last written to the client's event window
    uint64_t ticket   # of the last endpoint that it accepted
    Shadow* shadows
    Stream stream


cdef inline int64_t or_errno(int64_t result) noexcept nogil:
    """What the vendor's call has just returned, with a failure as its negative errno value."""
    return result if result >= 0 else -(errno or EIO)


# Runs any request that touches no window's bytes.
cdef extern int64_t call_vendor(Session* session, Request* req) noexcept nogil
cdef extern int close_endpoint(Session* session) noexcept nogil
