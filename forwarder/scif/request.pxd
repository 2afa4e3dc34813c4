# One call of the interface as data. It is carried out here, by the process that opened the
# endpoint, or by a gateway; docs/internals/protocol.md gives its form on the wire.
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memset


cdef enum Verb:
    OPEN = 1      # at a gateway, values[0] is 0 or an ACCEPT's ticket
    CLOSE
    NODES         # at a gateway; gives our node, and the ids follow
    BIND          # `local` is the port
    LISTEN        # `flags` is the backlog
    CONNECT       # `remote` is a packed node and port
    ACCEPT        # gives the same, and a ticket or the new epd
    SEND
    RECV
    REGISTER      # `local` is the address, `remote` the offset and `op` the protection
    UNREGISTER
    READ
    WRITE         # with an `op`, values[0] is the scale
    MARK          # gives the mark
    WAIT          # `flags` is the mark
    SIGNAL        # the values are the local and the remote one
    POLL          # `flags` are the events asked for
    DRAIN
    EXCHANGE      # at a gateway; it only pushes and pulls
    REDUCE        # these three give an element
    FETCH_ADD
    COMPARE_SWAP  # the values are the desired and the expected one
    LOCATE        # gives the two words of the peer's key, and its keeper
    BORROW        # at a keeper, with that key; `op` is the protection

cdef enum:
    PLAIN = 1     # `local` is an address, not an offset
    HASTY = 2     # connect without waiting, whatever O_NONBLOCK says
    SCALED = 4
    PINNED = 8    # `local` points to the Pages of a REGISTER; cleared when they are taken
    CHAINED = 16  # a later piece, which fails with the one before it
    PUSHES = 32   # changes to forwarded windows follow the order...
    PULLS = 64    # ...and the reply
    IN_TURN = 128  # the caller already has the turn to send, or to receive

cdef enum:
    PIECE = 256 << 10  # the most bytes that travel with an order or its reply

cdef struct Order:
    uint16_t verb
    uint16_t traits
    int32_t flags
    int32_t op
    int32_t type
    uint64_t local
    uint64_t remote
    uint64_t length
    uint64_t values[3]  # also what the call gives besides its result

cdef struct Reply:
    int64_t result  # a failure is a negative errno value
    uint64_t values[3]


cdef inline Order order_of(Verb verb, int flags) noexcept nogil:
    cdef Order order
    memset(&order, 0, sizeof(order))
    order.verb, order.flags = verb, flags
    return order


cdef inline uint64_t pack_address(uint16_t node, uint16_t port) noexcept nogil:
    return <uint64_t>node << 16 | port


cdef inline bint ranges_overlap(uint64_t offset, uint64_t length, uint64_t other,
                                uint64_t other_length) noexcept nogil:
    """No end is computed, so a length may be the largest number."""
    return other - offset < length or offset - other < other_length


cdef inline bint brings_bytes(const Order* order) noexcept nogil:
    return order.verb == SEND or order.verb == WRITE


cdef inline uint64_t bytes_in_reply(const Order* order, int64_t result) noexcept nogil:
    if result < 0:
        return 0
    if order.verb == RECV:
        return result
    return order.length if order.verb == READ else 0
