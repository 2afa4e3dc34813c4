# One SCIF call as data, which runs in this process, in the process that opened the endpoint, or at
# a gateway. docs/internals/scif.md gives its form on the wire.
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memset


cdef enum Opcode:
    OPEN = 1      # at a gateway, values[0] is 0 or an ACCEPT's ticket
    CLOSE
    NODES         # at a gateway; returns our node, and the ids follow
    BIND          # `local` is the port
    LISTEN        # `flags` is the backlog
    CONNECT       # `remote` is a packed node and port
    ACCEPT        # returns the same, and a ticket or the new epd
    SEND
    RECV
    REGISTER      # `local` is the address, `remote` the offset and `op` the protection
    UNREGISTER
    READ
    WRITE         # with an `op`, values[0] is the scale
    MARK          # returns the mark
    WAIT          # `flags` is the mark
    SIGNAL        # the values are the local and the remote one
    POLL          # `flags` are the events asked for
    DRAIN
    EXCHANGE      # at a gateway; it only pushes and pulls
    REDUCE        # these three return an element
    FETCH_ADD
    COMPARE_SWAP  # the values are the desired and the expected one
    MMAP_KEY      # returns the two words of the peer's key, and its agent's id
    MMAP          # to an agent, with that key; `op` is the protection

cdef enum:
    VADDR = 1       # `local` is a virtual address, not a window's offset
    NO_WAIT = 2     # connect without waiting, whatever O_NONBLOCK says
    SCALED = 4
    PINNED = 8      # `local` points to the Pages of a REGISTER; cleared when they are taken
    CONTINUED = 16  # a later piece, which fails with the one before it
    PUSH = 32       # changes to the windows follow the request...
    PULL = 64       # ...and the response
    LOCKED = 128    # the caller already holds the send or receive lock

cdef enum:
    PIECE_SIZE = 256 << 10  # the most bytes that travel with a request or a response

cdef struct Request:
    uint16_t opcode
    uint16_t options
    int32_t flags
    int32_t op
    int32_t type
    uint64_t local
    uint64_t remote
    uint64_t length
    uint64_t values[3]  # arguments, and results beyond the return value

cdef struct Response:
    int64_t result  # a failure is a negative errno value
    uint64_t values[3]


cdef inline Request request_of(Opcode opcode, int flags) noexcept nogil:
    cdef Request req
    memset(&req, 0, sizeof(req))
    req.opcode, req.flags = opcode, flags
    return req


cdef inline uint64_t pack_address(uint16_t node, uint16_t port) noexcept nogil:
    return <uint64_t>node << 16 | port


cdef inline bint ranges_overlap(uint64_t offset, uint64_t length, uint64_t other,
                                uint64_t other_length) noexcept nogil:
    """No end is computed, so a length may be the largest number."""
    return other - offset < length or offset - other < other_length


cdef inline bint has_payload(const Request* req) noexcept nogil:
    return req.opcode == SEND or req.opcode == WRITE


cdef inline uint64_t response_length(const Request* req, int64_t result) noexcept nogil:
    if result < 0:
        return 0
    if req.opcode == RECV:
        return result
    return req.length if req.opcode == READ else 0
