from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Wire
from forwarder.scif.request cimport PIECE


# One of a client's endpoints.
cdef struct Session:
    char stage[PIECE]  # first, so that the card's DMA finds it aligned
    int epd            # the vendor's, or -1
    bint listening
    bint unconnected   # poll gives an error
    uint8_t events     # as the client's board has them
    uint64_t ticket    # of the last endpoint that it accepted
    Shadow* shadows
    Wire wire
