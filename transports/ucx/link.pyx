"""A UCX link: one UCP worker and its one endpoint, which carries frames in active messages.

Each link has its own worker, because destroying one is the only sure way to stop its transfers. It
has its own context, because a context's rkeys are valid for every peer of that context.
"""
from libc.errno cimport ECONNRESET, EMFILE, ENODEV
from libc.stdio cimport FILE, fclose, snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strcmp, strstr
from posix.stat cimport stat, struct_stat
from posix.stdio cimport fmemopen

from pyx.includes.boot_id cimport read_boot_id
from pyx.includes.linux cimport sockaddr, strsep
from pyx.includes.rdma_devices cimport has_rdma_device
from transports.common.channel cimport (
    channel_close, channel_deliver, channel_drop_unread, channel_fail, channel_is_readable,
    channel_open,
)
from transports.common.event_fd cimport (
    event_fd_add, event_fd_close, event_fd_open, event_fd_reset_backoff, event_fd_set_timer,
    event_fd_to_pollfd,
)
from transports.common.host cimport engine, fail_memory
from transports.ucx.context cimport (
    NO_TCP, check_descriptors, context_close, context_open, tcp_is_requested,
)
from transports.ucx.library cimport library_cause, library_fail
from transports.ucx.peer_user cimport peer_socket_is_ours
from transports.ucx.rma cimport rma_deregister_all, rma_destroy_rkeys
from transports.ucx.ucp cimport *

cdef enum:
    SLOT_SIZE = 60 << 10  # with UCX's headers, one segment of its tcp transport
    AM_ID = 0
    REPORT_SIZE = 8192
    WARM_UP_SIZE = 1024
    MAX_EXTRA_POLLS = 32
    MAX_CLOSE_POLLS = 1000


cdef int link_fail(Link* link, const char* what, ucs_status_t status) noexcept nogil:
    cdef const char* cause = library_cause(link.ucx, status)
    cdef int result = channel_fail(&link.channel, ECONNRESET, what, cause)
    ucx_last_error[0] = 0
    return result


cdef int transmit(Channel* channel, char* message, size_t length) noexcept nogil:
    cdef Link* link = <Link*>channel
    cdef ucp_request_param_t params
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE
    params.flags, params.memory_type = UCP_AM_SEND_FLAG_EAGER, UCS_MEMORY_TYPE_HOST
    cdef void* request = ucp_am_send_nbx(link.ucx, link.ep, AM_ID, NULL, 0, message, length,
                                         &params)
    if UCS_PTR_IS_ERR(request):
        return link_fail(link, "UCX cannot send", UCS_PTR_STATUS(request))
    if request != NULL:
        ucp_request_free(link.ucx, request)
    return 0


cdef void release(Channel* channel, void* data) noexcept nogil:
    cdef Link* link = <Link*>channel
    ucp_am_data_release(link.ucx, link.worker, data)


cdef ucs_status_t on_message(void* link, const void* header, size_t header_length, void* data,
                             size_t length, const ucp_am_recv_param_t* how) noexcept nogil:
    if how.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA and channel_deliver(<Channel*>link, <char*>data,
                                                                      length, data):
        return UCS_INPROGRESS
    return UCS_OK


cdef void on_failure(void* link, ucp_ep* ep, ucs_status_t status) noexcept nogil:
    link_fail(<Link*>link, "UCX has lost the peer", status)


cdef int link_progress(void* handle, InlineRequestHandler run, void* context) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.channel.error or ucp_worker_progress(link.ucx, link.worker) == 0:
        return False
    # Puts and gets advance a fragment at a time without the engine, so keep polling for them.
    for _ in range(MAX_EXTRA_POLLS):
        if (channel_is_readable(&link.channel)
                or (link.started > link.landed and link.requests == 0)
                or ucp_worker_progress(link.ucx, link.worker) == 0):
            break
    event_fd_reset_backoff(&link.event_fd)
    return True


cdef int link_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    event_fd_to_pollfd(&link.event_fd, wake, wait)
    if wake == 0 or channel_is_readable(&link.channel):
        return wake != 0
    cdef ucs_status_t status = ucp_worker_arm(link.ucx, link.worker)
    if status != UCS_OK and status != UCS_ERR_BUSY:
        link_fail(link, "UCX cannot wait", status)
        return True
    # Some devices raise no event for a completion that came just before they were armed.
    if link_progress(link, NULL, NULL):
        return True
    # UCX stays busy while the peer's queue is full, and no event says when that ends.
    event_fd_set_timer(&link.event_fd, status == UCS_ERR_BUSY)
    return False


cdef int open_worker(Link* link) noexcept nogil:
    cdef ucp_worker_params_t params
    cdef ucp_am_handler_param_t handler
    cdef int descriptor = -1
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED
    handler.field_mask = (UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
                          | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG)
    handler.flags = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA
    handler.id, handler.cb, handler.arg = AM_ID, on_message, link
    cdef ucs_status_t status = (ucp_worker_create(link.ucx, link.context, &params, &link.worker)
                                or ucp_worker_set_am_recv_handler(link.ucx, link.worker, &handler)
                                or ucp_worker_get_efd(link.ucx, link.worker, &descriptor))
    if status != UCS_OK:
        return library_fail(link.ucx, ENODEV, "create a worker", status)
    return event_fd_add(&link.event_fd, descriptor)


cdef int link_write_address(Link* link, void* out, size_t capacity) noexcept nogil:
    cdef ucp_address_t* address
    cdef size_t length = 0
    cdef ucs_status_t status = ucp_worker_get_address(link.ucx, link.worker, &address, &length)
    if status != UCS_OK:
        return library_fail(link.ucx, ENODEV, "get its worker's address", status)
    memcpy(out, address, min(length, capacity))
    ucp_worker_release_address(link.ucx, link.worker, address)
    if length <= capacity:
        return <int>length
    return engine().fail(ENODEV, "UCX's worker address has %zu bytes, but only %zu fit; name fewer "
                         "devices in UCX_NET_DEVICES", length, capacity)


cdef int link_new(const skiff_link_setup* setup, Link** out) noexcept nogil:
    cdef struct_stat status
    if check_descriptors() < 0:  # without any, the peer would seem to be on another host
        return -EMFILE
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    if link == NULL:
        return fail_memory()
    out[0] = link
    link.channel.transmit, link.channel.release = transmit, release
    link.automatic = setup.automatic
    memcpy(&link.local, setup.local, setup.local_length)
    read_boot_id(link.location.boot_id, BOOT_ID_SIZE)
    if stat("/proc/thread-self/ns/net", &status) == 0:
        link.location.network_namespace = status.st_ino
    link.has_rdma_device, link.peer_socket_is_ours = has_rdma_device(), peer_socket_is_ours(setup)
    return event_fd_open(&link.event_fd) or channel_open(&link.channel, setup, SLOT_SIZE, 0)


cdef int fail_without_tcp(const Link* link, const char* cause) noexcept nogil:
    if link.automatic:
        return engine().fail(ENODEV, "%s", cause)
    return engine().fail(ENODEV, "%.250s; use another transport, or set UCX_TLS=tcp on both "
                         "sides, but that opens a port, and anyone who reaches it can write "
                         "this process's memory", cause)


cdef int link_start(Link* link, Library* ucx, unsigned caps) noexcept nogil:
    link.ucx, link.has_rma = ucx, caps != 0
    if not (caps or tcp_is_requested() or (link.other_user and link.has_rdma_device)):
        return fail_without_tcp(link,
                                "UCX needs an RDMA device on both sides, or shared memory, which "
                                "works only with the same user in the same network namespace")
    if link.automatic:
        caps |= NO_TCP
    return context_open(ucx, <sockaddr*>&link.local, caps, &link.context) or open_worker(link)


cdef bint may_use_tcp(Link* link) noexcept nogil:
    """Whether active messages may go over TCP. UCX 1.13 shows that only in a printed report, where
    `am` marks their lane."""
    cdef char report[REPORT_SIZE]
    cdef char* rest = <char*>memset(report, 0, sizeof(report))
    cdef const char* word
    cdef bint lane_is_tcp = True
    cdef FILE* stream = fmemopen(report, sizeof(report) - 1, "w")
    if stream != NULL:
        ucp_ep_print_info(link.ucx, link.ep, stream)
        fclose(stream)
    while rest != NULL:
        word = strsep(&rest, " \n")
        if strcmp(word, "am") == 0:
            return lane_is_tcp
        if strstr(word, "lane[") != NULL:
            lane_is_tcp = False
        lane_is_tcp |= strstr(word, ":tcp/") != NULL
    return True


cdef int fail_to_connect(const Link* link, ucs_status_t status) noexcept nogil:
    cdef char cause[256]
    snprintf(cause, sizeof(cause), "UCX cannot reach the peer: %.200s",
             library_cause(link.ucx, status))
    ucx_last_error[0] = 0
    if link.has_rma and tcp_is_requested():
        return engine().fail(ENODEV, "%s", cause)
    return fail_without_tcp(link, cause)


cdef int link_connect(Link* link, const void* address) noexcept nogil:
    cdef ucp_ep_params_t params
    # Without UCP_ERR_HANDLING_MODE_PEER, a peer's death can abort this process.
    params.field_mask = (UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
                         | UCP_EP_PARAM_FIELD_ERR_HANDLER)
    params.address, params.err_mode = <const ucp_address_t*>address, UCP_ERR_HANDLING_MODE_PEER
    params.err_handler.cb, params.err_handler.arg = on_failure, link
    cdef ucs_status_t status = ucp_ep_create(link.ucx, link.worker, &params, &link.ep)
    if status != UCS_OK:
        return fail_to_connect(link, status)
    link.has_rma = link.has_rma and not may_use_tcp(link)
    if link.automatic and link.other_user:
        return engine().fail(ENODEV, "the peer may belong to another user, so UCX's put and get "
                             "cannot be used")
    if link.automatic and not link.has_rma:
        return engine().fail(ENODEV, "UCX would run over TCP here, and so gain nothing over the "
                             "tcp transport")
    # UCX 1.13 maps the peer's shared buffers at the first long message, and aborts if the peer has
    # died by then. So send one now. It holds zeros, which the peer ignores.
    return transmit(&link.channel, link.channel.memory + SLOT_SIZE, WARM_UP_SIZE)


cdef void close_endpoint(Link* link) noexcept nogil:
    cdef ucp_request_param_t params
    params.op_attr_mask, params.flags = UCP_OP_ATTR_FIELD_FLAGS, UCP_EP_CLOSE_FLAG_FORCE
    cdef void* request = ucp_ep_close_nbx(link.ucx, link.ep, &params)
    if request == NULL or UCS_PTR_IS_ERR(request):
        return
    for _ in range(MAX_CLOSE_POLLS):
        if ucp_request_check_status(link.ucx, request) != UCS_INPROGRESS:
            break
        ucp_worker_progress(link.ucx, link.worker)
    ucp_request_free(link.ucx, request)


cdef void link_abort(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.worker == NULL:
        return
    link.channel.error = link.channel.error or ECONNRESET
    channel_drop_unread(&link.channel)
    rma_destroy_rkeys(link)
    if link.ep != NULL:
        close_endpoint(link)
    ucp_worker_destroy(link.ucx, link.worker)
    link.worker, link.ep = NULL, NULL


cdef void link_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    event_fd_close(&link.event_fd)
    link_abort(link)
    if link.context != NULL:
        rma_deregister_all(link)
        context_close(link.ucx, link.context)
    channel_close(&link.channel)
    free(link)
