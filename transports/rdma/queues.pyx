"""The queue pair and its completion queue, with batched posts and selective signalling.

The send queue completes in order, so one completion retires all the entries before it.
"""
from libc.errno cimport EAGAIN, ECONNRESET, ENODEV
from libc.string cimport memcpy, memset, strerror
from posix.fcntl cimport F_SETFL, O_NONBLOCK, fcntl

from pyx.includes.linux cimport POLLIN
from transports.common.channel cimport (
    RX_DEPTH, Channel, channel_deliver, channel_error, channel_fail, channel_is_large,
    channel_is_readable,
)
from transports.common.host cimport fail_errno
from transports.rdma.device cimport device_context, fail_memlock, fail_verbs
from transports.rdma.large_slots cimport (
    large_slots_close, large_slots_offer, large_slots_open_rx, large_slots_open_tx, large_slots_rx,
    large_slots_transmit,
)
from transports.rdma.link cimport ARMED_ALL, ARMED_SOLICITED, NOT_ARMED, SLOT_SIZE, ArmState
from transports.rdma.notifications cimport is_notification, notification_receive
from transports.rdma.registration cimport register_mr
from transports.rdma.rma cimport rma_deregister_all, rma_unpin
from transports.rdma.verbs cimport *

cdef enum:
    MAX_INLINE = 256
    MAX_READS = 16
    SIGNAL_INTERVAL = SQ_DEPTH // 4
    # A slow link must show progress, so these bound what moves between two completions.
    MAX_MESSAGE = 64 << 20
    SIGNAL_THRESHOLD = 1 << 20
    CQ_BATCH = 16
    RECV_FLAG = 1  # set in a receive's wr_id, beside its slot's address; a send's holds a count


cdef int link_fail(Link* link, const char* what, int code) noexcept nogil:
    return channel_fail(&link.channel, ECONNRESET, what, strerror(code))


cdef WorkRequest* queues_add(Link* link, int opcode, void* local, uint32_t length,
                             uint32_t key) noexcept nogil:
    """The queue must not be full. Nothing reaches the device until queues_submit."""
    cdef WorkRequest* work = &link.work[link.queued % SQ_DEPTH]
    link.queued += 1
    link.counters.work_requests += 1
    work.piece = ibv_sge(<uint64_t>local, length, key)
    work.request.wr_id = link.queued << 1
    work.request.next = &link.work[link.queued % SQ_DEPTH].request
    work.request.sg_list, work.request.num_sge = &work.piece, 1
    work.request.opcode, work.request.send_flags = opcode, 0
    if opcode != IBV_WR_RDMA_READ and length <= link.max_inline:
        work.request.send_flags = IBV_SEND_INLINE
    if link.queued - link.signalled >= SIGNAL_INTERVAL or length >= SIGNAL_THRESHOLD:
        work.request.send_flags |= IBV_SEND_SIGNALED
        link.signalled = link.queued
    work.destination, work.started, work.bounced = NULL, link.started, link.bounced
    return work


cdef int queues_submit(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef WorkRequest* first = &link.work[link.posted % SQ_DEPTH]
    cdef WorkRequest* last = &link.work[(link.queued - 1) % SQ_DEPTH]
    cdef ibv_send_wr* bad_request
    if link.channel.error or link.posted == link.queued:
        return channel_error(&link.channel)
    if first != last or last.request.opcode != IBV_WR_SEND:
        last.request.send_flags |= IBV_SEND_SIGNALED
        link.signalled = link.queued
    last.request.next = NULL
    link.posted = link.queued
    cdef int code = ibv_post_send(link.qp, &first.request, &bad_request)
    return link_fail(link, "the device refused work", code) if code else 0


cdef int transmit(Channel* channel, char* message, size_t length) noexcept nogil:
    cdef Link* link = <Link*>channel
    if queues_are_full(link):
        return -EAGAIN
    cdef WorkRequest* work = (
        large_slots_transmit(link, message, length) if channel_is_large(channel, message)
        else queues_add(link, IBV_WR_SEND, message, <uint32_t>length, link.channel_mr.lkey))
    work.request.send_flags |= IBV_SEND_SOLICITED
    return queues_submit(link)


cdef void release(Channel* channel, void* slot) noexcept nogil:
    cdef Link* link = <Link*>channel
    cdef ibv_sge piece = ibv_sge(<uint64_t>slot, SLOT_SIZE, link.channel_mr.lkey)
    cdef ibv_recv_wr request = ibv_recv_wr(<uint64_t>slot | RECV_FLAG, NULL, &piece, 1)
    cdef ibv_recv_wr* bad_request
    cdef int code = 0 if channel.error else ibv_post_recv(link.qp, &request, &bad_request)
    if code:
        link_fail(link, "the device refused a receive", code)


cdef void queues_post_receives(Link* link) noexcept nogil:
    cdef int at
    for at in range(RX_DEPTH):
        release(&link.channel, link.channel.extra + at * SLOT_SIZE)


cdef void retire(Link* link, uint64_t count) noexcept nogil:
    cdef const WorkRequest* work
    while link.retired < count:
        work = &link.work[link.retired % SQ_DEPTH]
        if work.destination != NULL:
            memcpy(work.destination, <void*>work.piece.addr, work.piece.length)
            link.bounced_reads -= 1
        link.landed, link.bounce_freed = work.started, work.bounced
        link.retired += 1
    # A send at the end of the queue may be unsignalled, and uses no pin.
    rma_unpin(link, link.queued if link.landed == link.started else link.retired)


cdef bint receive(Link* link, const ibv_wc* completion, char* slot) noexcept nogil:
    """Returns whether the channel keeps the slot."""
    cdef const char* message = slot
    if completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM:
        if is_notification(completion.imm_data):
            return notification_receive(link, completion.imm_data, slot)
        message = large_slots_rx(link, completion.imm_data, completion.byte_len)
    elif completion.wc_flags & IBV_WC_WITH_IMM:
        large_slots_open_tx(link, slot, completion.byte_len)
        return False
    elif completion.byte_len == SLOT_SIZE:
        large_slots_open_rx(link)
    return message != NULL and channel_deliver(&link.channel, message, completion.byte_len, slot)


cdef void complete(Link* link, const ibv_wc* completion) noexcept nogil:
    cdef char* slot = <char*>(completion.wr_id - RECV_FLAG)
    if completion.status != IBV_WC_SUCCESS:
        channel_fail(&link.channel, ECONNRESET, "the device reports",
                     ibv_wc_status_str(completion.status))
    elif not completion.wr_id & RECV_FLAG:
        retire(link, completion.wr_id >> 1)
    elif not receive(link, completion, slot):
        release(&link.channel, slot)


cdef int queues_progress(void* handle, InlineRequestHandler run, void* context) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ibv_wc completions[CQ_BATCH]
    cdef int count = CQ_BATCH
    cdef bint worked = False
    cdef int at
    # Drain the queue, so that whoever has seen a write also finds the messages sent before it.
    while count == CQ_BATCH and not link.channel.error:
        count = ibv_poll_cq(link.cq, CQ_BATCH, completions)
        for at in range(count):
            complete(link, &completions[at])
        worked |= count != 0
    if link.owes_rkey and not link.channel.error:
        large_slots_offer(link)
    if count < 0:
        channel_fail(&link.channel, ECONNRESET, "the device reports", "a broken completion queue")
    return worked


cdef int queues_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    """With no completion of ours due, it arms for solicited ones only, so that incoming RDMA raises
    no interrupt."""
    cdef Link* link = <Link*>handle
    cdef ArmState wanted = ARMED_ALL if link.retired < link.signalled else ARMED_SOLICITED
    cdef ibv_cq* cq
    cdef void* owner
    cdef int code
    wait[0] = pollfd(link.comp_channel.fd, POLLIN, 0)
    if wake == 0 or channel_is_readable(&link.channel):
        return wake != 0
    while ibv_get_cq_event(link.comp_channel, &cq, &owner) == 0:
        ibv_ack_cq_events(cq, 1)
        link.armed = NOT_ARMED  # arming lasts for one event
    if link.armed < wanted:
        link.armed = wanted
        code = ibv_req_notify_cq(link.cq, wanted == ARMED_SOLICITED)
        if code:
            link_fail(link, "the device refused to signal completions", code)
            return True
    return queues_progress(link, NULL, NULL)


cdef uint64_t queues_probe(void* handle) noexcept nogil:
    """Linux 6.1's Soft-RoCE can miss the wake-up for a request that waits behind a read, and
    no timer covers that. Any new request wakes it, so a queue that stands still gets an empty one.
    """
    cdef Link* link = <Link*>handle
    cdef bint stands_still = link.landed < link.started and link.retired_at_probe > link.retired
    link.retired_at_probe = link.retired + 1 if link.landed < link.started else 0
    if (stands_still and link.retired_at_restart <= link.retired and not link.channel.error
            and not queues_are_full(link)):
        link.retired_at_restart = link.retired + 1
        work = queues_add(link, IBV_WR_RDMA_WRITE, NULL, 0, 0)
        work.request.num_sge, work.request.remote_addr, work.request.rkey = 0, 0, 0
        queues_submit(link)
    return 0


cdef bint create_qp(Link* link) noexcept nogil:
    # A device does not report its inline limit, so halve the request until it is accepted.
    cdef ibv_qp_init_attr attributes
    cdef uint32_t max_inline = MAX_INLINE
    memset(&attributes, 0, sizeof(attributes))
    attributes.send_cq, attributes.recv_cq, attributes.qp_type = link.cq, link.cq, IBV_QPT_RC
    while True:
        attributes.cap = ibv_qp_cap(SQ_DEPTH, RX_DEPTH, 1, 1, max_inline)
        link.qp, link.max_inline = ibv_create_qp(link.pd, &attributes), max_inline
        if link.qp != NULL or max_inline == 0:
            return link.qp != NULL
        max_inline = max_inline // 2 if max_inline > 32 else 0


cdef int queues_open(Link* link) noexcept nogil:
    cdef ibv_context* context = device_context(link.id)
    cdef ibv_device_attr device
    cdef ibv_port_attr port
    if context == NULL:
        return fail_verbs(ENODEV, "open the device")
    cdef int cause = (ibv_query_device(context, &device)
                      or ibv_query_port(context, link.id.port_num, &port))
    if cause:
        return fail_errno(ENODEV, "query the device", cause)
    link.max_message = min(port.max_msg_sz, <uint32_t>MAX_MESSAGE)
    link.max_reads_out = min(device.max_qp_init_rd_atom, MAX_READS)
    link.max_reads_in = min(device.max_qp_rd_atom, MAX_READS)
    link.channel.transmit, link.channel.release = transmit, release
    link.bounce = link.channel.extra + RX_DEPTH * SLOT_SIZE
    # With its own protection domain, an rkey is valid for this peer alone.
    link.pd = ibv_alloc_pd(context)
    link.comp_channel = ibv_create_comp_channel(context)
    if link.pd == NULL or link.comp_channel == NULL:
        return fail_verbs(ENODEV, "make a protection domain and a completion channel")
    fcntl(link.comp_channel.fd, F_SETFL, O_NONBLOCK)
    link.cq = ibv_create_cq(context, SQ_DEPTH + RX_DEPTH, NULL, link.comp_channel,
                            link.comp_channel.fd % max(context.num_comp_vectors, 1))
    if link.cq == NULL or not create_qp(link):
        return fail_memlock(ENODEV, "make a queue pair")
    link.channel_mr = register_mr(link, link.channel.memory, link.channel.memory_size,
                                  IBV_ACCESS_LOCAL_WRITE)
    return 0 if link.channel_mr != NULL else fail_memlock(ENODEV, "register the message buffers")


cdef void queues_abort(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    link.channel.error = link.channel.error or ECONNRESET
    if link.qp != NULL:
        ibv_destroy_qp(link.qp)
        link.qp = NULL
    rma_unpin(link, link.queued + 1)


cdef void queues_close(Link* link) noexcept nogil:
    queues_abort(link)
    rma_deregister_all(link)
    large_slots_close(link)
    if link.channel_mr != NULL:
        ibv_dereg_mr(link.channel_mr)
    if link.cq != NULL:
        ibv_destroy_cq(link.cq)
    if link.comp_channel != NULL:
        ibv_destroy_comp_channel(link.comp_channel)
    if link.pd != NULL:
        ibv_dealloc_pd(link.pd)
