"""The queue pair: posts work in batches, and hears of few completions.

The send queue ends its entries in order, so one completion retires all those before it.
"""
from libc.errno cimport EAGAIN, ECONNRESET, ENODEV
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset, strerror
from posix.fcntl cimport F_SETFL, O_NONBLOCK, fcntl

from pyx.includes.linux cimport POLLIN
from transports.common.channel cimport (
    RECEIVES, Channel, channel_break, channel_error, channel_has_news, channel_take,
)
from transports.common.host cimport fail_because
from transports.rdma.device cimport device_context, fail_locking, fail_verbs
from transports.rdma.link cimport FOR_EVERYTHING, FOR_MESSAGES, SILENT, SLOT_SIZE, Alarm
from transports.rdma.rma cimport memory_close, memory_unpin
from transports.rdma.verbs cimport (
    IBV_ACCESS_LOCAL_WRITE, IBV_QPT_RC, IBV_SEND_INLINE, IBV_SEND_SIGNALED, IBV_SEND_SOLICITED,
    IBV_WC_SUCCESS, IBV_WR_RDMA_READ, IBV_WR_SEND, ibv_ack_cq_events, ibv_alloc_pd, ibv_context,
    ibv_cq, ibv_create_comp_channel, ibv_create_cq, ibv_create_qp, ibv_dealloc_pd, ibv_dereg_mr,
    ibv_destroy_comp_channel, ibv_destroy_cq, ibv_destroy_qp, ibv_device_attr, ibv_get_cq_event,
    ibv_poll_cq, ibv_port_attr, ibv_post_recv, ibv_post_send, ibv_qp_cap, ibv_qp_init_attr,
    ibv_query_device, ibv_query_port, ibv_recv_wr, ibv_reg_mr, ibv_req_notify_cq, ibv_send_wr,
    ibv_sge, ibv_wc, ibv_wc_status_str,
)

cdef enum:
    MOST_INLINE = 256
    MOST_READS = 16
    SIGNAL_INTERVAL = DEPTH // 4
    # A slow link must show progress, so these bound what moves between two completions.
    LARGEST_MESSAGE = 64 << 20
    ALWAYS_SIGNALLED = 1 << 20
    COMPLETIONS = 16
    RECEIVED = 1  # the low bit of a completion's id; the rest is a slot's address, or a count


cdef int broken(Link* link, const char* what, int code) noexcept nogil:
    return channel_break(&link.channel, ECONNRESET, what, strerror(code))


cdef Work* queues_add(Link* link, int opcode, void* local, uint32_t length,
                      uint32_t key) noexcept nogil:
    """The queue must have room. Nothing reaches the device until queues_submit."""
    cdef Work* work = &link.work[link.queued % DEPTH]
    link.queued += 1
    work.piece = ibv_sge(<uint64_t>local, length, key)
    work.request.wr_id = link.queued << 1
    work.request.next = &link.work[link.queued % DEPTH].request
    work.request.sg_list, work.request.num_sge = &work.piece, 1
    work.request.opcode, work.request.send_flags = opcode, 0
    if opcode != IBV_WR_RDMA_READ and length <= link.inline_limit:
        work.request.send_flags = IBV_SEND_INLINE
    if link.queued - link.signalled >= SIGNAL_INTERVAL or length >= ALWAYS_SIGNALLED:
        work.request.send_flags |= IBV_SEND_SIGNALED
        link.signalled = link.queued
    work.destination, work.started, work.bounced = NULL, link.started, link.bounced
    return work


cdef int queues_submit(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef Work* first = &link.work[link.posted % DEPTH]
    cdef Work* last = &link.work[(link.queued - 1) % DEPTH]
    cdef ibv_send_wr* refused
    if link.channel.error or link.posted == link.queued:
        return channel_error(&link.channel)
    if first != last or last.request.opcode != IBV_WR_SEND:
        last.request.send_flags |= IBV_SEND_SIGNALED
        link.signalled = link.queued
    last.request.next = NULL
    link.posted = link.queued
    cdef int code = ibv_post_send(link.qp, &first.request, &refused)
    return broken(link, "the device refused work", code) if code else 0


cdef int transmit(Channel* channel, char* message, size_t length) noexcept nogil:
    cdef Link* link = <Link*>channel
    if queues_are_full(link):
        return -EAGAIN
    cdef Work* work = queues_add(link, IBV_WR_SEND, message, <uint32_t>length, link.own_memory.lkey)
    work.request.send_flags |= IBV_SEND_SOLICITED
    return queues_submit(link)


cdef void release(Channel* channel, void* slot) noexcept nogil:
    cdef Link* link = <Link*>channel
    cdef ibv_sge piece = ibv_sge(<uint64_t>slot, SLOT_SIZE, link.own_memory.lkey)
    cdef ibv_recv_wr request = ibv_recv_wr(<uint64_t>slot | RECEIVED, NULL, &piece, 1)
    cdef ibv_recv_wr* refused
    cdef int code = 0 if channel.error else ibv_post_recv(link.qp, &request, &refused)
    if code:
        broken(link, "the device refused a receive", code)


cdef void queues_post_receives(Link* link) noexcept nogil:
    cdef int at
    for at in range(RECEIVES):
        release(&link.channel, link.channel.extra + at * SLOT_SIZE)


cdef void retire(Link* link, uint64_t count) noexcept nogil:
    cdef const Work* work
    while link.retired < count:
        work = &link.work[link.retired % DEPTH]
        if work.destination != NULL:
            memcpy(work.destination, <void*>work.piece.addr, work.piece.length)
            link.bounced_reads -= 1
        link.landed, link.bounce_freed = work.started, work.bounced
        link.retired += 1
    # A send at the end of the queue may never complete for us, and uses no pin.
    memory_unpin(link, link.queued if link.landed == link.started else link.retired)


cdef void complete(Link* link, const ibv_wc* completion) noexcept nogil:
    cdef char* slot = <char*>(completion.wr_id - RECEIVED)
    if completion.status != IBV_WC_SUCCESS:
        channel_break(&link.channel, ECONNRESET, "the device reports",
                      ibv_wc_status_str(completion.status))
    elif not completion.wr_id & RECEIVED:
        retire(link, completion.wr_id >> 1)
    elif not channel_take(&link.channel, slot, completion.byte_len, slot):
        release(&link.channel, slot)


cdef int queues_progress(void* handle, ErrandRunner run, void* context) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ibv_wc completions[COMPLETIONS]
    cdef int count = COMPLETIONS
    cdef bint worked = False
    cdef int at
    # To the end, so that whoever has seen a write finds the messages that came before it.
    while count == COMPLETIONS and not link.channel.error:
        count = ibv_poll_cq(link.cq, COMPLETIONS, completions)
        for at in range(count):
            complete(link, &completions[at])
        worked |= count != 0
    if count < 0:
        channel_break(&link.channel, ECONNRESET, "the device reports", "a broken completion queue")
    return worked


cdef int queues_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    """The bell stays set for messages alone, so a run of RDMA raises no interrupt."""
    cdef Link* link = <Link*>handle
    cdef Alarm wanted = FOR_EVERYTHING if link.retired < link.signalled else FOR_MESSAGES
    cdef ibv_cq* cq
    cdef void* owner
    cdef int code
    wait[0] = pollfd(link.bell.fd, POLLIN, 0)
    if wake == 0 or channel_has_news(&link.channel):
        return wake != 0
    while ibv_get_cq_event(link.bell, &cq, &owner) == 0:
        ibv_ack_cq_events(cq, 1)
        link.alarm = SILENT  # it rings once
    if link.alarm < wanted:
        link.alarm = wanted
        code = ibv_req_notify_cq(link.cq, wanted == FOR_MESSAGES)
        if code:
            broken(link, "the device refused to signal completions", code)
            return True
    return queues_progress(link, NULL, NULL)


cdef bint create_pair(Link* link) noexcept nogil:
    # A device does not say how much it can inline; it only refuses.
    cdef ibv_qp_init_attr attributes
    cdef uint32_t inline_limit = MOST_INLINE
    memset(&attributes, 0, sizeof(attributes))
    attributes.send_cq, attributes.recv_cq, attributes.qp_type = link.cq, link.cq, IBV_QPT_RC
    while True:
        attributes.cap = ibv_qp_cap(DEPTH, RECEIVES, 1, 1, inline_limit)
        link.qp, link.inline_limit = ibv_create_qp(link.pd, &attributes), inline_limit
        if link.qp != NULL or inline_limit == 0:
            return link.qp != NULL
        inline_limit = inline_limit // 2 if inline_limit > 32 else 0


cdef int queues_open(Link* link) noexcept nogil:
    cdef ibv_context* context = device_context(link.id)
    cdef ibv_device_attr device
    cdef ibv_port_attr port
    if context == NULL:
        return fail_verbs(ENODEV, "open the device")
    cdef int cause = (ibv_query_device(context, &device)
                      or ibv_query_port(context, link.id.port_num, &port))
    if cause:
        return fail_because(ENODEV, "query the device", cause)
    link.largest_message = min(port.max_msg_sz, <uint32_t>LARGEST_MESSAGE)
    link.reads_out = min(device.max_qp_init_rd_atom, MOST_READS)
    link.reads_in = min(device.max_qp_rd_atom, MOST_READS)
    link.channel.transmit, link.channel.release = transmit, release
    link.bounce = link.channel.extra + RECEIVES * SLOT_SIZE
    # With a domain of its own, a remote key is good for this peer alone.
    link.pd = ibv_alloc_pd(context)
    link.bell = ibv_create_comp_channel(context)
    if link.pd == NULL or link.bell == NULL:
        return fail_verbs(ENODEV, "make a protection domain and a completion channel")
    fcntl(link.bell.fd, F_SETFL, O_NONBLOCK)
    link.cq = ibv_create_cq(context, DEPTH + RECEIVES, NULL, link.bell,
                            link.bell.fd % max(context.num_comp_vectors, 1))
    if link.cq == NULL or not create_pair(link):
        return fail_locking(ENODEV, "make a queue pair")
    link.own_memory = ibv_reg_mr(link.pd, link.channel.memory, link.channel.memory_size,
                                 IBV_ACCESS_LOCAL_WRITE)
    return 0 if link.own_memory != NULL else fail_locking(ENODEV, "register 1 MiB for messages")


cdef void queues_abort(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    link.channel.error = link.channel.error or ECONNRESET
    if link.qp != NULL:
        ibv_destroy_qp(link.qp)
        link.qp = NULL
    memory_unpin(link, link.queued + 1)


cdef void queues_close(Link* link) noexcept nogil:
    queues_abort(link)
    memory_close(link)
    if link.own_memory != NULL:
        ibv_dereg_mr(link.own_memory)
    if link.cq != NULL:
        ibv_destroy_cq(link.cq)
    if link.bell != NULL:
        ibv_destroy_comp_channel(link.bell)
    if link.pd != NULL:
        ibv_dealloc_pd(link.pd)
