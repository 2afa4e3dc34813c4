"""A notification rides on its write as immediate data, and counts as a message of the channel.

The immediate data has the window's number, and the low bits of the credit that a header would have.
"""
from libc.errno cimport EPROTO
from libc.stdlib cimport realloc
from libc.string cimport memcpy

from pyx.includes.transport_api cimport SKIFF_NOTIFICATION_SIZE
from transports.common.channel cimport (
    CREDIT_BITS, channel_deliver_headless, channel_fail, channel_send_headless,
)
from transports.rdma.link cimport Notification
from transports.rdma.verbs cimport (
    IBV_SEND_SOLICITED, IBV_WR_RDMA_WRITE_WITH_IMM, htonl, ntohl,
)

cdef enum:
    MAX_NUMBER = (1 << 32 - CREDIT_BITS) - 1


cdef uint32_t notifications_add(Link* link, const void* frame) noexcept nogil:
    cdef uint32_t number = link.idle_notification
    cdef void* larger
    if number != 0:
        link.idle_notification = link.notifications[number].next_idle
    elif link.notification_count < MAX_NUMBER:
        number = link.notification_count + 1
        if number & (number - 1) == 0:
            larger = realloc(link.notifications, 2 * number * sizeof(Notification))
            if larger == NULL:
                return 0
            link.notifications = <Notification*>larger
        link.notification_count = number
    if number != 0:
        memcpy(link.notifications[number].frame, frame, SKIFF_NOTIFICATION_SIZE)
    return number


cdef void notifications_remove(Link* link, uint32_t number) noexcept nogil:
    if number != 0:
        link.notifications[number].next_idle = link.idle_notification
        link.idle_notification = number


cdef bint notification_attach(Link* link, WorkRequest* write, uint32_t number) noexcept nogil:
    cdef int credit = channel_send_headless(&link.channel) if 0 < number <= MAX_NUMBER else -1
    if credit >= 0:
        write.request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM
        write.request.imm_data = htonl(number << CREDIT_BITS | credit)
        write.request.send_flags |= IBV_SEND_SOLICITED
    return credit >= 0


cdef bint is_notification(uint32_t immediate) noexcept nogil:
    return ntohl(immediate) >> CREDIT_BITS != 0


cdef bint notification_receive(Link* link, uint32_t immediate, char* slot) noexcept nogil:
    cdef uint32_t number = ntohl(immediate) >> CREDIT_BITS
    if number > link.notification_count:
        channel_fail(&link.channel, EPROTO, "the peer broke the protocol", "an unknown window")
        return False
    memcpy(slot, link.notifications[number].frame, SKIFF_NOTIFICATION_SIZE)
    return channel_deliver_headless(&link.channel, slot, SKIFF_NOTIFICATION_SIZE, ntohl(immediate))
