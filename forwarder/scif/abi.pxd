# The types and constants of scif.h.
from libc.stdint cimport uint16_t


cdef extern from "scif.h" nogil:
    enum:
        SCIF_ACCEPT_SYNC, SCIF_SEND_BLOCK
        SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_MAP_FIXED
        SCIF_FENCE_INIT_SELF, SCIF_FENCE_INIT_PEER, SCIF_SIGNAL_LOCAL, SCIF_SIGNAL_REMOTE
        SCIF_RMA_USECPU, SCIF_RMA_USECACHE, SCIF_RMA_SYNC, SCIF_RMA_ORDERED
        SCIF_ADMIN_PORT_END, SCIF_PORT_RSVD

    struct scif_portID:
        uint16_t node
        uint16_t port

    struct scif_pollepd:
        int epd
        short events
        short revents
