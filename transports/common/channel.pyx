"""An ordered byte stream over reliable messages, with credit-based flow control.

The rdma, ucx and fabric transports use it. Each message says how many of the other side's have been
read. That returns credit and frees the sender's slots, so nothing here waits for a send completion.
"""
from libc.errno cimport EAGAIN, EPROTO
from libc.stdio cimport snprintf
from libc.string cimport memcpy
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap,
    munmap,
)

from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH
from transports.common.host cimport engine, fail_memory

cdef enum:
    CONTROL_SIZE = 4096

cdef struct Header:
    uint64_t tag  # from the handshake's token, so that stray messages are ignored
    uint32_t sequence
    uint32_t consumed


cdef int channel_open(Channel* channel, const skiff_link_setup* setup, size_t slot_size,
                      size_t extra) noexcept nogil:
    cdef size_t size = SLOTS * slot_size + CONTROL_SIZE + extra
    cdef void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return fail_memory()
    madvise(memory, size, MADV_DONTFORK)
    channel.memory, channel.memory_size, channel.slot_size = <char*>memory, size, slot_size
    channel.extra = channel.memory + size - extra
    memcpy(&channel.tag, setup.token + SKIFF_TOKEN_LENGTH - sizeof(uint64_t), sizeof(uint64_t))
    return 0


cdef int channel_fail(Channel* channel, int code, const char* what,
                      const char* cause) noexcept nogil:
    """Records the first failure. recv reports it after the bytes that came before it."""
    if not channel.error:
        channel.error = code
        snprintf(channel.reason, sizeof(channel.reason), "%s: %s", what, cause)
    return channel_error(channel)


cdef int channel_error(const Channel* channel) noexcept nogil:
    return engine().fail(channel.error, "%s", channel.reason) if channel.error else 0


cdef int transmit(Channel* channel, char* message, size_t length) noexcept nogil:
    (<Header*>message)[0] = Header(channel.tag, channel.sent, channel.consumed)
    cdef int result = channel_error(channel) or channel.transmit(channel, message,
                                                                 sizeof(Header) + length)
    channel.tx_blocked = result == -EAGAIN
    if result == 0:
        channel.reported, channel.owes_credit = channel.consumed, False
    return result


cdef int send_control(Channel* channel) noexcept nogil:
    cdef Header* slots = <Header*>(channel.memory + SLOTS * channel.slot_size)
    cdef int result = transmit(channel, <char*>&slots[channel.control_sent % CONTROL_SLOTS], 0)
    channel.control_sent += result == 0
    return result


cdef int channel_hello(Channel* channel) noexcept nogil:
    """Proves that the link works: the client sends an empty message, and the listener responds."""
    if not channel.hello_sent and (channel.peer_seen or not channel.listening):
        channel.hello_sent = send_control(channel) == 0
    return channel_error(channel) or (0 if channel.hello_sent and channel.peer_seen else -EAGAIN)


cdef void acknowledge(Channel* channel, uint32_t consumed) noexcept nogil:
    """Messages may arrive out of order. A stale count wraps around, and so fails this test."""
    if consumed - channel.acknowledged <= channel.sent - channel.acknowledged:
        channel.acknowledged = consumed


cdef bint keep(Channel* channel, uint32_t sequence, RxMessage message) noexcept nogil:
    cdef RxMessage* entry = &channel.rx[sequence % SLOTS]
    if sequence - channel.consumed >= SLOTS or entry.data != NULL:
        channel_fail(channel, EPROTO, "the peer broke the protocol", "a message without credit")
        return False
    entry[0] = message
    channel.delivered += 1
    return True


cdef bint channel_deliver(Channel* channel, const char* message, size_t length,
                          void* rx_handle) noexcept nogil:
    """Takes a received message. Returns whether it keeps the buffer until it calls release."""
    cdef Header header
    if length < sizeof(Header) or channel.error:
        return False
    memcpy(&header, message, sizeof(Header))
    if header.tag != channel.tag:
        return False
    channel.peer_seen = True
    acknowledge(channel, header.consumed)
    return length > sizeof(Header) and keep(
        channel, header.sequence,
        RxMessage(message + sizeof(Header), length - sizeof(Header), rx_handle))


cdef int channel_send_headless(Channel* channel) noexcept nogil:
    if channel.sent - channel.acknowledged == SLOTS:
        return -1
    channel.sent += 1
    channel.reported, channel.owes_credit = channel.consumed, False
    return channel.consumed % <uint32_t>(1 << CREDIT_BITS)


cdef bint channel_deliver_headless(Channel* channel, char* slot, size_t length,
                                   uint32_t credit) noexcept nogil:
    cdef uint32_t gained = (credit - channel.acknowledged) % <uint32_t>(1 << CREDIT_BITS)
    acknowledge(channel, channel.acknowledged + gained)
    return not channel.error and keep(channel, channel.delivered, RxMessage(slot, length, slot))


cdef bint wants_large_slot(const Channel* channel, const iovec* pieces, const iovec* end,
                           size_t used) noexcept nogil:
    cdef size_t length = 0
    while channel.large != NULL and pieces != end and length <= channel.slot_size + used:
        length += pieces.iov_len
        pieces += 1
    return length > channel.slot_size + used


cdef char* free_large_slot(const Channel* channel) noexcept nogil:
    cdef uint32_t index = channel.next_large
    if channel.large_until[index] - channel.acknowledged - 1 < channel.sent - channel.acknowledged:
        return NULL
    return <char*>channel.large + index * LARGE_SLOT_SIZE


cdef ssize_t channel_send(void* link, const iovec* pieces, int count,
                          unsigned flags) noexcept nogil:
    cdef Channel* channel = <Channel*>link
    cdef const iovec* end = pieces + count
    cdef size_t total = 0
    cdef size_t used = 0  # of the first piece
    cdef size_t capacity, length, step
    cdef char* slot
    while pieces != end and channel.sent - channel.acknowledged < SLOTS:
        slot = channel.memory + channel.sent % SLOTS * channel.slot_size
        capacity = channel.slot_size - sizeof(Header)
        if wants_large_slot(channel, pieces, end, used):
            slot, capacity = free_large_slot(channel), LARGE_SLOT_SIZE - sizeof(Header)
            if slot == NULL:
                break
        length = 0
        while pieces != end and length < capacity:
            step = min(pieces.iov_len - used, capacity - length)
            memcpy(slot + sizeof(Header) + length, <char*>pieces.iov_base + used, step)
            length += step
            used += step
            if used == pieces.iov_len:
                pieces, used = pieces + 1, 0
        if length == 0 or transmit(channel, slot, length) < 0:
            break
        channel.sent += 1
        if channel_is_large(channel, slot):
            channel.large_until[channel.next_large] = channel.sent
            channel.next_large = (channel.next_large + 1) % LARGE_SLOTS
        total += length
    return <ssize_t>total or channel_error(channel)


cdef size_t read_into(Channel* channel, char* target, size_t capacity) noexcept nogil:
    cdef RxMessage* oldest = &channel.rx[channel.consumed % SLOTS]
    cdef size_t length = 0
    cdef size_t step
    while length < capacity and oldest.data != NULL:
        step = min(oldest.length - channel.rx_offset, capacity - length)
        memcpy(target + length, oldest.data + channel.rx_offset, step)
        length += step
        channel.rx_offset += step
        if channel.rx_offset == oldest.length:
            channel.owes_credit |= oldest.length > channel.slot_size - sizeof(Header)
            oldest.data, channel.rx_offset = NULL, 0
            channel.release(channel, oldest.rx_handle)
            channel.consumed += 1
            oldest = &channel.rx[channel.consumed % SLOTS]
    return length


cdef ssize_t channel_recv(void* link, const iovec* pieces, int count) noexcept nogil:
    cdef Channel* channel = <Channel*>link
    cdef size_t total = 0
    cdef int at
    for at in range(count):
        total += read_into(channel, <char*>pieces[at].iov_base, pieces[at].iov_len)
    if channel.consumed - channel.reported >= SLOTS // 2 or channel.owes_credit:
        send_control(channel)
    return <ssize_t>total or channel_error(channel)


cdef void channel_drop_unread(Channel* channel) noexcept nogil:
    cdef int at
    for at in range(SLOTS):
        if channel.rx[at].data != NULL:
            channel.rx[at].data = NULL
            channel.release(channel, channel.rx[at].rx_handle)


cdef void channel_close(Channel* channel) noexcept nogil:
    if channel.memory != NULL:
        munmap(channel.memory, channel.memory_size)
