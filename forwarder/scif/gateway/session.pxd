from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Stream
from forwarder.scif.request cimport PIECE_SIZE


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
