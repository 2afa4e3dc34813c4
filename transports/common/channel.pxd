from libc.stdint cimport uint32_t, uint64_t
from posix.uio cimport iovec

from pyx.includes.api cimport SKIFF_MAX_TEXT
from transports.contract cimport skiff_link_setup

cdef enum:
    SLOTS = 32  # messages with bytes in them that the peer may leave unread
    NOTES = 4  # messages without: at most a greeting and two credits are ever under way
    RECEIVES = SLOTS + NOTES

cdef struct Arrived:
    const char* data
    size_t length
    void* ticket

# It comes first in a plug-in's link, so one pointer serves as both.
cdef struct Channel:
    # Returns 0, -EAGAIN, or the result of channel_break. The message stays as it is until read.
    int (*transmit)(Channel* channel, char* message, size_t length) noexcept nogil
    void (*release)(Channel* channel, void* ticket) noexcept nogil
    char* memory  # the slots to send from, the notes, and then `extra`
    char* extra
    size_t memory_size
    size_t slot_size
    uint64_t tag
    uint32_t sent
    uint32_t acknowledged
    uint32_t consumed
    uint32_t reported
    uint32_t notes
    size_t taken  # of the oldest unread message
    Arrived arrived[SLOTS]
    bint listening
    bint greeted
    bint heard
    bint stalled  # transmit last said EAGAIN
    int error
    char reason[SKIFF_MAX_TEXT]

cdef extern int channel_open(Channel* channel, const skiff_link_setup* setup, size_t slot_size,
                             size_t extra) noexcept nogil
cdef extern int channel_greet(Channel* channel) noexcept nogil
cdef extern bint channel_take(Channel* channel, const char* message, size_t length,
                              void* ticket) noexcept nogil
cdef extern ssize_t channel_send(void* channel, const iovec* pieces, int count,
                                 unsigned flags) noexcept nogil
cdef extern ssize_t channel_recv(void* channel, const iovec* pieces, int count) noexcept nogil
cdef extern int channel_break(Channel* channel, int code, const char* what,
                              const char* cause) noexcept nogil
cdef extern int channel_error(const Channel* channel) noexcept nogil
cdef extern void channel_forget_unread(Channel* channel) noexcept nogil
cdef extern void channel_close(Channel* channel) noexcept nogil


cdef inline bint channel_has_news(const Channel* channel) noexcept nogil:
    return channel.error or channel.arrived[channel.consumed % SLOTS].data != NULL
