from libc.stdint cimport uint32_t, uint64_t
from posix.uio cimport iovec

from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.transport_api cimport skiff_link_setup

cdef enum:
    SLOTS = 32  # the credit: how many data messages the peer may leave unread
    LARGE_SLOTS = 3
    LARGE_SLOT_SIZE = 1 << 20
    # For messages without data. A hello, two credit updates, one more for each large slot, and one
    # message of the transport's own may be in flight.
    CONTROL_SLOTS = 8
    CREDIT_BITS = 7  # enough of a count of messages to tell it from the last, SLOTS away at most
    RX_DEPTH = SLOTS + CONTROL_SLOTS

cdef struct RxMessage:
    const char* data
    size_t length
    void* rx_handle

# The first member of a transport's Link, so that a pointer to one is a pointer to the other.
cdef struct Channel:
    # Returns 0, -EAGAIN, or the result of channel_fail. The buffer is not reused until the peer
    # has read the message.
    int (*transmit)(Channel* channel, char* message, size_t length) noexcept nogil
    # Gives a receive buffer back to the transport.
    void (*release)(Channel* channel, void* rx_handle) noexcept nogil
    char* memory  # the send slots, the control slots, and then `extra`
    char* extra  # for the transport's own use
    char* large  # the large send slots, once the transport has set it. The peer has as many
    uint32_t next_large
    uint32_t large_until[LARGE_SLOTS]  # each is free once `acknowledged` has reached this
    bint owes_credit  # a large message has been read since the peer was last told
    size_t memory_size
    size_t slot_size
    uint64_t tag
    uint32_t sent  # these four count data messages
    uint32_t acknowledged
    uint32_t consumed
    uint32_t reported  # the last value of `consumed` that the peer was told
    uint32_t control_sent
    uint32_t delivered  # data messages
    size_t rx_offset  # bytes already read of the oldest message
    RxMessage rx[SLOTS]
    bint listening
    bint hello_sent
    bint peer_seen
    bint tx_blocked  # the last transmit returned -EAGAIN
    int error
    char reason[SKIFF_MAX_TEXT]

cdef extern int channel_open(Channel* channel, const skiff_link_setup* setup, size_t slot_size,
                             size_t extra) noexcept nogil
cdef extern int channel_hello(Channel* channel) noexcept nogil
cdef extern bint channel_deliver(Channel* channel, const char* message, size_t length,
                                 void* rx_handle) noexcept nogil
# A message that the transport sends by itself, in order with all the others. The first takes credit
# for it, and returns the CREDIT_BITS that it must carry, or -1. The second is as channel_deliver.
cdef extern int channel_send_headless(Channel* channel) noexcept nogil
cdef extern bint channel_deliver_headless(Channel* channel, char* slot, size_t length,
                                          uint32_t credit) noexcept nogil
cdef extern ssize_t channel_send(void* channel, const iovec* pieces, int count,
                                 unsigned flags) noexcept nogil
cdef extern ssize_t channel_recv(void* channel, const iovec* pieces, int count) noexcept nogil
cdef extern int channel_fail(Channel* channel, int code, const char* what,
                             const char* cause) noexcept nogil
cdef extern int channel_error(const Channel* channel) noexcept nogil
cdef extern void channel_drop_unread(Channel* channel) noexcept nogil
cdef extern void channel_close(Channel* channel) noexcept nogil


cdef inline bint channel_is_readable(const Channel* channel) noexcept nogil:
    return channel.error or channel.rx[channel.consumed % SLOTS].data != NULL


cdef inline bint channel_is_large(const Channel* channel, const char* message) noexcept nogil:
    return (channel.large != NULL
            and <size_t>(message - channel.large) < LARGE_SLOTS * LARGE_SLOT_SIZE)
