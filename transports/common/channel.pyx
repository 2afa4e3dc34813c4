"""An ordered stream of bytes on top of reliable messages, with credit so that none lacks room.

Each message says how many of the other side's have been read. That frees the sender's slots too,
so nothing here waits for a send to complete.
"""
from libc.errno cimport EAGAIN, EPROTO
from libc.stdio cimport snprintf
from libc.string cimport memcpy
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap,
    munmap,
)

from transports.common.host cimport engine, fail_memory
from transports.contract cimport SKIFF_TOKEN_LENGTH

cdef enum:
    NOTES_SIZE = 4096

cdef struct Header:
    uint64_t tag  # from the handshake's token, which a stray sender lacks
    uint32_t sequence
    uint32_t consumed


cdef int channel_open(Channel* channel, const skiff_link_setup* setup, size_t slot_size,
                      size_t extra) noexcept nogil:
    cdef size_t size = SLOTS * slot_size + NOTES_SIZE + extra
    cdef void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return fail_memory()
    madvise(memory, size, MADV_DONTFORK)
    channel.memory, channel.memory_size, channel.slot_size = <char*>memory, size, slot_size
    channel.extra = channel.memory + size - extra
    memcpy(&channel.tag, setup.token + SKIFF_TOKEN_LENGTH - sizeof(uint64_t), sizeof(uint64_t))
    return 0


cdef int channel_break(Channel* channel, int code, const char* what,
                       const char* cause) noexcept nogil:
    """The first failure stands. recv reports it after the bytes that came before it."""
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
    channel.stalled = result == -EAGAIN
    if result == 0:
        channel.reported = channel.consumed
    return result


cdef int send_note(Channel* channel) noexcept nogil:
    cdef Header* notes = <Header*>(channel.memory + SLOTS * channel.slot_size)
    cdef int result = transmit(channel, <char*>&notes[channel.notes % NOTES], 0)
    channel.notes += result == 0
    return result


cdef int channel_greet(Channel* channel) noexcept nogil:
    """Shows that the link works: the connecting side speaks, and the listening side replies."""
    if not channel.greeted and (channel.heard or not channel.listening):
        channel.greeted = send_note(channel) == 0
    return channel_error(channel) or (0 if channel.greeted and channel.heard else -EAGAIN)


cdef bint channel_take(Channel* channel, const char* message, size_t length,
                       void* ticket) noexcept nogil:
    """Returns whether it keeps the message, until it calls release with the ticket."""
    cdef Header header
    if length < sizeof(Header) or channel.error:
        return False
    memcpy(&header, message, sizeof(Header))
    if header.tag != channel.tag:
        return False
    channel.heard = True
    # Messages may pass each other, and an old count then looks like an impossible one.
    if header.consumed - channel.acknowledged <= channel.sent - channel.acknowledged:
        channel.acknowledged = header.consumed
    if length == sizeof(Header):
        return False
    cdef Arrived* place = &channel.arrived[header.sequence % SLOTS]
    if header.sequence - channel.consumed >= SLOTS or place.data != NULL:
        channel_break(channel, EPROTO, "the peer broke the protocol", "a message without credit")
        return False
    place[0] = Arrived(message + sizeof(Header), length - sizeof(Header), ticket)
    return True


cdef ssize_t channel_send(void* link, const iovec* pieces, int count,
                          unsigned flags) noexcept nogil:
    cdef Channel* channel = <Channel*>link
    cdef const iovec* end = pieces + count
    cdef size_t room = channel.slot_size - sizeof(Header)
    cdef size_t total = 0
    cdef size_t used = 0  # of the first piece
    cdef size_t length, step
    cdef char* slot
    while pieces != end and channel.sent - channel.acknowledged < SLOTS:
        slot = channel.memory + channel.sent % SLOTS * channel.slot_size
        length = 0
        while pieces != end and length < room:
            step = min(pieces.iov_len - used, room - length)
            memcpy(slot + sizeof(Header) + length, <char*>pieces.iov_base + used, step)
            length += step
            used += step
            if used == pieces.iov_len:
                pieces, used = pieces + 1, 0
        if length == 0 or transmit(channel, slot, length) < 0:
            break
        channel.sent += 1
        total += length
    return <ssize_t>total or channel_error(channel)


cdef size_t read_into(Channel* channel, char* target, size_t capacity) noexcept nogil:
    cdef Arrived* oldest = &channel.arrived[channel.consumed % SLOTS]
    cdef size_t length = 0
    cdef size_t step
    while length < capacity and oldest.data != NULL:
        step = min(oldest.length - channel.taken, capacity - length)
        memcpy(target + length, oldest.data + channel.taken, step)
        length += step
        channel.taken += step
        if channel.taken == oldest.length:
            oldest.data, channel.taken = NULL, 0
            channel.release(channel, oldest.ticket)
            channel.consumed += 1
            oldest = &channel.arrived[channel.consumed % SLOTS]
    return length


cdef ssize_t channel_recv(void* link, const iovec* pieces, int count) noexcept nogil:
    cdef Channel* channel = <Channel*>link
    cdef size_t total = 0
    cdef int at
    for at in range(count):
        total += read_into(channel, <char*>pieces[at].iov_base, pieces[at].iov_len)
    if channel.consumed - channel.reported >= SLOTS // 2:
        send_note(channel)
    return <ssize_t>total or channel_error(channel)


cdef void channel_forget_unread(Channel* channel) noexcept nogil:
    cdef int at
    for at in range(SLOTS):
        if channel.arrived[at].data != NULL:
            channel.arrived[at].data = NULL
            channel.release(channel, channel.arrived[at].ticket)


cdef void channel_close(Channel* channel) noexcept nogil:
    if channel.memory != NULL:
        munmap(channel.memory, channel.memory_size)
