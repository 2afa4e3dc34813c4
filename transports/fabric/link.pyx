"""A libfabric link: one FI_EP_RDM endpoint, in a domain of its own, that talks to one peer."""
from libc.errno cimport EAGAIN, ECONNRESET, ENODEV, EPROTO
from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strncmp, strstr

from pyx.includes.linux cimport POLLIN, poll
from pyx.includes.transport_api cimport SKIFF_MAX_OFFER, SKIFF_WAKE_INPUT
from transports.common.channel cimport (
    channel_close, channel_deliver, channel_fail, channel_hello, channel_is_readable, channel_open,
)
from transports.common.event_fd cimport (
    event_fd_add, event_fd_close, event_fd_open, event_fd_remove, event_fd_reset_backoff,
    event_fd_set_timer, event_fd_to_pollfd,
)
from transports.common.host cimport engine, fail_memory
from transports.fabric.libfabric cimport *
from transports.fabric.library cimport SLOT_SIZE, library

cdef enum:
    # ofi_rxm sends this much eagerly. In 1.17 it can crash when a larger send is cut short.
    RXM_SLOT_SIZE = (16 << 10) - 64
    # Without this limit ofi_rxd overflows a socket's default buffer, and then retransmits
    # everything.
    MAX_UDP_IN_FLIGHT = 64 << 10
    CQ_BATCH = 16
    MAX_SPURIOUS_WAKEUPS = 1000


cdef int link_fail(Link* link, const char* what, ssize_t result) noexcept nogil:
    return channel_fail(&link.channel, ECONNRESET, what, library().strerror(<int>-result))


cdef inline bint should_retry(ssize_t result) noexcept nogil:
    """The timer retries a send or a receive, so FI_EINTR can be treated as FI_EAGAIN."""
    return result == -FI_EAGAIN or result == -FI_EINTR


cdef int transmit(Channel* channel, char* message, size_t length) noexcept nogil:
    cdef Link* link = <Link*>channel
    cdef Operation* send = link.free_sends
    if send == NULL or link.bytes_in_flight >= link.max_in_flight:
        return -EAGAIN
    cdef ssize_t result = fi_send(link.ep, message, length, link.mr_desc, link.peer, send)
    if result < 0:
        return -EAGAIN if should_retry(result) else link_fail(link, "libfabric cannot send", result)
    link.free_sends = send.next
    send.length = length
    link.bytes_in_flight += length
    event_fd_reset_backoff(&link.event_fd)
    return 0


cdef void post_receives(Link* link) noexcept nogil:
    cdef Operation* receive
    cdef ssize_t result = 0
    while link.unposted_receives != NULL and result == 0:
        receive = link.unposted_receives
        result = fi_recv(link.ep, receive.buffer, SLOT_SIZE, link.mr_desc, FI_ADDR_UNSPEC, receive)
        if result == 0:
            link.unposted_receives = receive.next
        elif not should_retry(result):
            link_fail(link, "libfabric cannot receive", result)


cdef void release(Channel* channel, void* rx_handle) noexcept nogil:
    cdef Link* link = <Link*>channel
    cdef Operation* receive = <Operation*>rx_handle
    receive.next, link.unposted_receives = link.unposted_receives, receive
    post_receives(link)


cdef void complete(Link* link, Operation* operation, size_t length) noexcept nogil:
    if operation.buffer == NULL:
        operation.next, link.free_sends = link.free_sends, operation
        link.bytes_in_flight -= operation.length
    elif not channel_deliver(&link.channel, operation.buffer, length, operation):
        release(&link.channel, operation)


cdef int link_progress(void* handle, InlineRequestHandler run, void* context) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef fi_cq_msg_entry entries[CQ_BATCH]
    cdef fi_cq_err_entry failure
    cdef ssize_t at
    if link.channel.error:
        return False
    post_receives(link)
    cdef ssize_t count = fi_cq_read(link.cq, entries, CQ_BATCH)
    while count == -FI_EINTR:
        count = fi_cq_read(link.cq, entries, CQ_BATCH)
    if count == -FI_EAGAIN:
        return False
    if count == -FI_EAVAIL:
        memset(&failure, 0, sizeof(failure))
        count = -failure.err if fi_cq_readerr(link.cq, &failure, 0) > 0 else count
    if count < 0:
        link_fail(link, "libfabric has lost the peer", count)
    for at in range(count):
        complete(link, <Operation*>entries[at].op_context, entries[at].len)
    event_fd_reset_backoff(&link.event_fd)
    link.spurious_wakeups = -1
    return True


cdef bint provider_is_busy(Link* link) noexcept nogil:
    cdef fid* queue = &link.cq.fid
    cdef pollfd provider = pollfd(link.wait_descriptor, POLLIN, 0)
    cdef bint busy = (fi_trywait(link.fabric, &queue, 1) != 0
                      or (link.spurious_wakeups >= 0 and poll(&provider, 1, 0) > 0))
    link.spurious_wakeups = max(link.spurious_wakeups, 0) + 1 if busy else 0
    # The net provider's descriptor is always ready, so fall back on the timer alone.
    if link.spurious_wakeups > MAX_SPURIOUS_WAKEUPS:
        event_fd_remove(&link.event_fd, link.wait_descriptor)
        link.can_sleep = False
    return busy


cdef int link_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    event_fd_to_pollfd(&link.event_fd, wake, wait)
    if wake == 0:
        return False
    if channel_is_readable(&link.channel) or (link.can_sleep and provider_is_busy(link)):
        return True
    event_fd_set_timer(&link.event_fd, link.bytes_in_flight > 0 or link.channel.tx_blocked
                       or not link.can_sleep or link.unposted_receives != NULL)
    return False


cdef int link_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    link_progress(link, NULL, NULL)
    cdef int result = channel_hello(&link.channel)
    link_arm(link, SKIFF_WAKE_INPUT, wait)
    event_fd_set_timer(&link.event_fd, True)
    return result


cdef int open_cq_with(Link* link, int wait_object) noexcept nogil:
    cdef fi_cq_attr attributes
    memset(&attributes, 0, sizeof(attributes))
    attributes.size, attributes.format = 4 * TX_DEPTH, FI_CQ_FORMAT_MSG
    attributes.wait_obj, attributes.wait_set = wait_object, link.wait_set
    close_object(link.cq)
    link.cq = NULL
    return fi_cq_open(link.domain, &attributes, &link.cq, NULL)


cdef bint watch_wait_object(Link* link, fid* source) noexcept nogil:
    link.can_sleep = (fi_control(source, FI_GETWAIT, &link.wait_descriptor) == 0
                      and event_fd_add(&link.event_fd, link.wait_descriptor) == 0)
    return link.can_sleep


cdef int open_cq(Link* link) noexcept nogil:
    # ofi_rxd gives out a descriptor only through a wait set, which newer providers lack.
    cdef fi_wait_attr attributes = fi_wait_attr(FI_WAIT_FD, 0)
    if open_cq_with(link, FI_WAIT_FD) == 0 and watch_wait_object(link, &link.cq.fid):
        return 0
    if ((fi_wait_open(link.fabric, &attributes, &link.wait_set) == 0
         and open_cq_with(link, FI_WAIT_SET) == 0 and watch_wait_object(link, &link.wait_set.fid))):
        return 0
    return open_cq_with(link, FI_WAIT_NONE)


cdef int register_slots(Link* link, const fi_info* info) noexcept nogil:
    if not info.domain_attr.mr_mode & FI_MR_LOCAL:
        return 0
    cdef int result = fi_mr_reg(link.domain, link.channel.memory, link.channel.memory_size,
                                FI_SEND | FI_RECV, 0, 0, 0, &link.mr, NULL)
    if result == 0:
        link.mr_desc = fi_mr_desc(link.mr)
    return result


cdef int open_endpoint(Link* link, fi_info* info, void* address) noexcept nogil:
    cdef fi_av_attr table
    cdef size_t length = SKIFF_MAX_OFFER
    memset(&table, 0, sizeof(table))
    table.count = 1
    cdef int result = (library().fabric(info.fabric_attr, &link.fabric, NULL)
                       or fi_domain(link.fabric, info, &link.domain, NULL)
                       or fi_av_open(link.domain, &table, &link.av, NULL) or open_cq(link)
                       or register_slots(link, info)
                       or fi_endpoint(link.domain, info, &link.ep, NULL)
                       or fi_ep_bind(link.ep, &link.av.fid, 0)
                       or fi_ep_bind(link.ep, &link.cq.fid, FI_TRANSMIT | FI_RECV)
                       or fi_enable(link.ep) or fi_getname(&link.ep.fid, address, &length))
    if result == 0:
        return <int>length
    return engine().fail(ENODEV, "libfabric cannot open an endpoint on %s: %s",
                         info.fabric_attr.prov_name, library().strerror(-result))


cdef int link_open(Link** out, const skiff_link_setup* setup, fi_info* info,
                   void* address) noexcept nogil:
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    cdef int at
    if link == NULL:
        return fail_memory()
    out[0] = link
    link.channel.transmit, link.channel.release = transmit, release
    cdef const char* provider = info.fabric_attr.prov_name
    cdef size_t slot_size = RXM_SLOT_SIZE if strstr(provider, "ofi_rxm") != NULL else SLOT_SIZE
    link.max_in_flight = MAX_UDP_IN_FLIGHT if strncmp(provider, "udp", 3) == 0 else SIZE_MAX
    cdef int result = (event_fd_open(&link.event_fd)
                       or channel_open(&link.channel, setup, slot_size, RX_DEPTH * SLOT_SIZE)
                       or open_endpoint(link, info, address))
    if result < 0:
        return result
    for at in range(TX_DEPTH):
        link.sends[at].next, link.free_sends = link.free_sends, &link.sends[at]
    for at in range(RX_DEPTH):
        link.receives[at].buffer = link.channel.extra + at * SLOT_SIZE
        release(&link.channel, &link.receives[at])
    return result


cdef int link_join(void* handle, const void* address, size_t length) noexcept nogil:
    cdef Link* link = <Link*>handle
    # libfabric takes no length: it reads as much as its format has, or up to a NUL.
    cdef char padded[SKIFF_MAX_OFFER]
    memset(padded, 0, sizeof(padded))
    memcpy(padded, address, length)
    if fi_av_insert(link.av, padded, 1, &link.peer, 0, NULL) != 1:
        return engine().fail(EPROTO, "libfabric does not accept the peer's address")
    return 0


cdef void close_object(void* object) noexcept nogil:
    if object != NULL:
        fi_close(<fid*>object)


cdef void link_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    event_fd_close(&link.event_fd)
    close_object(link.ep)
    close_object(link.mr)
    close_object(link.cq)
    close_object(link.wait_set)
    close_object(link.av)
    close_object(link.domain)
    close_object(link.fabric)
    channel_close(&link.channel)
    free(link)
