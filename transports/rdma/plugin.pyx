"""The rdma transport: an RC queue pair, with frames as sends and plain transfers as RDMA.

This file has its table of functions, and its wireup through librdmacm. The listener offers a port
for this link alone, and accepts the one client whose private data is the handshake's token.
"""
from libc.errno cimport EAGAIN, ENODEV
from libc.stdint cimport uint8_t
from libc.stdlib cimport abs, atoi, calloc, free
from libc.string cimport memcmp, memcpy, memset

from pyx.includes.api cimport skiff_settings
from pyx.includes.linux cimport POLLIN, pollfd, sockaddr, sockaddr_storage
from pyx.includes.rdma_devices cimport has_rdma_device
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_GPU_DIRECT, SKIFF_LINK_ORDERED, SKIFF_TOKEN_LENGTH,
    SKIFF_WAKE_INPUT, skiff_host, skiff_link_counters, skiff_link_setup, skiff_transport,
)
from transports.common.addresses cimport INET6_ADDRSTRLEN, address_text
from transports.common.channel cimport (
    RX_DEPTH, channel_close, channel_hello, channel_is_readable, channel_open, channel_recv,
    channel_send,
)
from transports.common.host cimport (
    engine, fail_errno, fail_malformed, fail_memory, plugin_init, setting_unless_auto,
)
from transports.rdma.device cimport device_bind, device_describe, events_open, fail_verbs
from transports.rdma.link cimport BOUNCE_SIZE, SLOT_SIZE, Link
from transports.rdma.queues cimport (
    queues_abort, queues_arm, queues_close, queues_open, queues_post_receives, queues_probe,
    queues_progress, queues_submit,
)
from transports.rdma.registration cimport buffer_deregister, buffer_register
from transports.rdma.rma cimport (
    region_deregister, region_register, rkey_release, rkey_unpack, rma_landed, rma_start,
)
from transports.rdma.verbs cimport *


cdef enum:
    RESOLVE_MILLISECONDS = 2000
    BACKLOG = 4
    MAX_RETRIES = 7


cdef int link_open(const skiff_link_setup* setup, void** out) noexcept nogil:
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    if link == NULL:
        return fail_memory()
    out[0] = link
    memcpy(link.token, setup.token, SKIFF_TOKEN_LENGTH)
    link.traffic_class = <uint8_t>atoi(engine().setting(setup.settings, "rdma_traffic_class"))
    link.service_level = <uint8_t>atoi(engine().setting(setup.settings, "rdma_service_level"))
    link.ack_timeout = <uint8_t>atoi(engine().setting(setup.settings, "rdma_ack_timeout"))
    return (channel_open(&link.channel, setup, SLOT_SIZE, RX_DEPTH * SLOT_SIZE + BOUNCE_SIZE)
            or events_open(&link.events))


cdef int wireup_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef int result = link_open(setup, out)
    cdef Link* link = <Link*>out[0]
    result = result or device_bind(setup.settings, setup.local, link.events, &link.listen_id)
    if result < 0:
        return result
    link.channel.listening = True
    if rdma_listen(link.listen_id, BACKLOG) < 0:
        return fail_verbs(ENODEV, "listen on the device")
    memcpy(offer, rdma_get_local_addr(link.listen_id), sizeof(sockaddr_storage))
    return sizeof(sockaddr_storage)


cdef int wireup_connect(const skiff_link_setup* setup, const void* offer, size_t length,
                        void* answer, void** out) noexcept nogil:
    cdef sockaddr_storage peer
    cdef char what[INET6_ADDRSTRLEN]
    if length != sizeof(peer):
        return fail_malformed("the listener's offer")
    memcpy(&peer, offer, sizeof(peer))
    cdef int result = link_open(setup, out)
    cdef Link* link = <Link*>out[0]
    if result < 0:
        return result
    # Unless a setting says otherwise, the route to the peer picks the device.
    if (setting_unless_auto(setup.settings, "rdma_device") != NULL
            or setting_unless_auto(setup.settings, "rdma_address") != NULL):
        result = device_bind(setup.settings, setup.local, link.events, &link.id)
    elif rdma_create_id(link.events, &link.id, NULL, RDMA_PS_TCP) < 0:
        result = fail_verbs(ENODEV, "use librdmacm")
    if result == 0 and rdma_resolve_addr(link.id, NULL, <sockaddr*>&peer, RESOLVE_MILLISECONDS) < 0:
        return engine().fail(ENODEV, "no device here has a route to %s",
                             address_text(<sockaddr*>&peer, what))
    return result


cdef int set_qp_state(Link* link, int state) noexcept nogil:
    cdef ibv_qp_attr attributes
    cdef int mask = 0
    memset(&attributes, 0, sizeof(attributes))
    attributes.qp_state = state
    if rdma_init_qp_attr(link.id, &attributes, &mask) != 0:
        return fail_verbs(ENODEV, "connect the queue pair")
    attributes.max_rd_atomic = min(attributes.max_rd_atomic, link.max_reads_out)
    attributes.max_dest_rd_atomic = min(attributes.max_dest_rd_atomic, link.max_reads_in)
    attributes.traffic_class = link.traffic_class or attributes.traffic_class
    attributes.service_level = link.service_level or attributes.service_level
    attributes.timeout = link.ack_timeout or attributes.timeout
    cdef int cause = ibv_modify_qp(link.qp, &attributes, mask)
    return fail_errno(ENODEV, "connect the queue pair", cause) if cause else 0


cdef int make_qp_ready(Link* link) noexcept nogil:
    cdef int result = set_qp_state(link, IBV_QPS_INIT)
    if result == 0:
        queues_post_receives(link)
    return result or set_qp_state(link, IBV_QPS_RTR) or set_qp_state(link, IBV_QPS_RTS)


cdef rdma_conn_param conn_params(Link* link) noexcept nogil:
    cdef rdma_conn_param params
    memset(&params, 0, sizeof(params))
    params.private_data, params.private_data_len = <const void*>link.token, SKIFF_TOKEN_LENGTH
    params.responder_resources, params.initiator_depth = link.max_reads_in, link.max_reads_out
    params.retry_count = params.rnr_retry_count = MAX_RETRIES
    params.qp_num = link.qp.qp_num
    return params


cdef int request_connection(Link* link) noexcept nogil:
    if queues_open(link) < 0:
        return -ENODEV
    cdef rdma_conn_param params = conn_params(link)
    return 0 if rdma_connect(link.id, &params) == 0 else fail_verbs(ENODEV, "ask to connect")


cdef int accept_connection(Link* link, const rdma_cm_event* request) noexcept nogil:
    link.id = request.id
    if queues_open(link) < 0:
        return -ENODEV
    link.max_reads_in = min(link.max_reads_in, request.conn.responder_resources)
    link.max_reads_out = min(link.max_reads_out, request.conn.initiator_depth)
    cdef rdma_conn_param params = conn_params(link)
    return make_qp_ready(link) or (rdma_accept(link.id, &params) and fail_verbs(ENODEV, "accept"))


cdef bint is_our_client(const Link* link, const rdma_cm_event* request) noexcept nogil:
    return (link.id == NULL and request.conn.private_data_len >= SKIFF_TOKEN_LENGTH
            and memcmp(request.conn.private_data, link.token, SKIFF_TOKEN_LENGTH) == 0)


cdef int resolve_route(Link* link) noexcept nogil:
    """The route takes its priority from the traffic class."""
    if link.traffic_class and rdma_set_option(link.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                                              &link.traffic_class, sizeof(uint8_t)) != 0:
        return fail_verbs(ENODEV, "set rdma_traffic_class")
    return rdma_resolve_route(link.id, RESOLVE_MILLISECONDS) and fail_verbs(ENODEV, "find a route")


cdef int handle_event(Link* link, const rdma_cm_event* event) noexcept nogil:
    if event.event == RDMA_CM_EVENT_ADDR_RESOLVED:
        return resolve_route(link)
    if event.event == RDMA_CM_EVENT_ROUTE_RESOLVED:
        return request_connection(link)
    if event.event == RDMA_CM_EVENT_CONNECT_REQUEST:
        return accept_connection(link, event) if is_our_client(link, event) else 0
    link.connected = True
    if event.event == RDMA_CM_EVENT_CONNECT_RESPONSE:
        return make_qp_ready(link) or (rdma_establish(link.id) and fail_verbs(ENODEV, "connect"))
    if event.event == RDMA_CM_EVENT_ESTABLISHED:
        return 0
    return engine().fail(ENODEV, "the two devices cannot reach each other (%s, status %d); see "
                         "rdma_device and rdma_address", rdma_event_str(event.event),
                         abs(event.status))


cdef int handle_cm_events(Link* link) noexcept nogil:
    cdef rdma_cm_event* event
    cdef rdma_cm_id* sender
    cdef int result = 0
    while result == 0 and not link.connected and rdma_get_cm_event(link.events, &event) == 0:
        sender = event.id
        result = handle_event(link, event)
        rdma_ack_cm_event(event)
        if sender != link.id and sender != link.listen_id:
            rdma_destroy_id(sender)  # which rejects it
    return result


cdef int wireup_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef int result = handle_cm_events(link)
    wait[0] = pollfd(link.events.fd, POLLIN, 0)
    if result < 0 or not link.connected:
        return result or -EAGAIN
    if link.listen_id != NULL:
        rdma_destroy_id(link.listen_id)
        link.listen_id = NULL
    while queues_arm(link, SKIFF_WAKE_INPUT, wait) and not channel_is_readable(&link.channel):
        pass
    return channel_hello(&link.channel)


cdef void link_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    queues_close(link)
    if link.id != NULL:
        rdma_destroy_id(link.id)
    if link.listen_id != NULL:
        rdma_destroy_id(link.listen_id)
    if link.events != NULL:
        rdma_destroy_event_channel(link.events)
    channel_close(&link.channel)
    free(link)


cdef skiff_link_counters link_counters(void* link) noexcept nogil:
    return (<Link*>link).counters


cdef int rdma_probe(const skiff_settings* settings, char* detail, size_t capacity,
                    const char* name) noexcept nogil:
    cdef rdma_event_channel* events = NULL
    cdef rdma_cm_id* id = NULL
    if not has_rdma_device():
        return engine().fail(ENODEV, "this machine has no RDMA device")
    cdef int result = events_open(&events) or device_bind(settings, NULL, events, &id)
    if id != NULL:
        device_describe(id, detail, capacity)
        rdma_destroy_id(id)
    if events != NULL:
        rdma_destroy_event_channel(events)
    return result


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_ORDERED | SKIFF_LINK_GPU_DIRECT
    table.frames_name = "send"
    table.native_name = "rdma"
    table.probe, table.offer, table.connect = rdma_probe, wireup_offer, wireup_connect
    table.establish, table.close = wireup_establish, link_close
    table.send, table.recv, table.progress = channel_send, channel_recv, queues_progress
    table.expose, table.conceal = region_register, region_deregister
    table.attach, table.detach = rkey_unpack, rkey_release
    table.start, table.submit, table.landed = rma_start, queues_submit, rma_landed
    table.register_buffer, table.deregister_buffer = buffer_register, buffer_deregister
    table.counters, table.completed = link_counters, queues_probe
    table.arm, table.abort = queues_arm, queues_abort
    return table
