from libc.stdint cimport uint32_t

from transports.rdma.link cimport Link, WorkRequest

# The receiver's side: it makes its slots, sends their rkey, and finds a message that has landed.
cdef extern void large_slots_open_rx(Link* link) noexcept nogil
cdef extern void large_slots_offer(Link* link) noexcept nogil
cdef extern const char* large_slots_rx(Link* link, uint32_t immediate,
                                       uint32_t length) noexcept nogil
# The sender's side: it takes that rkey, and queues a message from one of its own large slots.
cdef extern void large_slots_open_tx(Link* link, const char* offer, uint32_t length) noexcept nogil
cdef extern WorkRequest* large_slots_transmit(Link* link, char* message,
                                              size_t length) noexcept nogil
cdef extern void large_slots_close(Link* link) noexcept nogil
