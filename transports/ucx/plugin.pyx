"""The ucx transport: frames in active messages, and plain transfers as puts and gets.

This file has its table of functions, and its wireup. One release of UCX can abort on what another
sends it, so the listener starts its worker only when it knows the client's release. The listener's
address is then the first message on the link.
"""
from libc.errno cimport EAGAIN, ENODEV
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memset, strcpy
from posix.uio cimport iovec

from pyx.includes.api cimport skiff_settings
from pyx.includes.linux cimport pollfd
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_KEEPALIVE, SKIFF_MAX_OFFER, SKIFF_WAKE_INPUT, skiff_host,
    skiff_link_setup, skiff_transport,
)
from transports.common.channel cimport channel_hello, channel_recv, channel_send
from transports.common.event_fd cimport event_fd_set_timer
from transports.common.host cimport engine, fail_malformed, plugin_init
from transports.ucx.context cimport RDMA_DEVICES, SHARED_MEMORY, context_close, context_open
from transports.ucx.library cimport library_for_peer, library_is_release, library_load
from transports.ucx.link cimport (
    BOOT_ID_SIZE, Link, Location, link_abort, link_arm, link_close, link_connect, link_new,
    link_progress, link_start, link_write_address,
)
from transports.ucx.rma cimport (
    region_deregister, region_register, rkey_release, rkey_unpack, rma_completed, rma_landed,
    rma_start, rma_submit,
)
from transports.ucx.ucp cimport MAX_VERSION, Library, ucp_context


cdef enum:
    WIREUP_HEADER_SIZE = MAX_VERSION + BOOT_ID_SIZE + 16
    MAX_ADDRESS = SKIFF_MAX_OFFER - WIREUP_HEADER_SIZE

cdef struct WireupMessage:
    char version[MAX_VERSION]
    Location location
    uint64_t has_rdma_device
    char address[MAX_ADDRESS]


cdef unsigned common_caps(Link* link, const WireupMessage* theirs) noexcept nogil:
    # UCX's shared memory, and the puts that it emulates in software, check no bounds.
    link.other_user = (memcmp(link.location.boot_id, theirs.location.boot_id, BOOT_ID_SIZE) == 0
                       and not link.peer_socket_is_ours)
    if link.other_user:
        return 0
    # UCX would share memory across network namespaces too, where its wake-ups do not arrive.
    return ((SHARED_MEMORY if memcmp(&link.location, &theirs.location, sizeof(Location)) == 0
             else 0) | (RDMA_DEVICES if theirs.has_rdma_device and link.has_rdma_device else 0))


cdef int write_message(Link* link, WireupMessage* ours) noexcept nogil:
    """Returns its length. Until the worker has started, the address is left out."""
    memset(ours, 0, WIREUP_HEADER_SIZE)
    strcpy(ours.version, link.ucx.version)
    ours.location, ours.has_rdma_device = link.location, link.has_rdma_device
    cdef int length = link_write_address(link, ours.address, MAX_ADDRESS) if link.worker else 0
    return length if length < 0 else WIREUP_HEADER_SIZE + length


cdef int wireup_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef int result = link_new(setup, <Link**>out)
    cdef Link* link = <Link*>out[0]
    if result < 0:
        return result
    link.channel.listening = True
    return library_load(setup.settings, &link.ucx) or write_message(link, <WireupMessage*>offer)


cdef int wireup_connect(const skiff_link_setup* setup, const void* offer, size_t length,
                        void* answer, void** out) noexcept nogil:
    cdef const WireupMessage* theirs = <const WireupMessage*>offer
    if length < WIREUP_HEADER_SIZE:
        return fail_malformed("the peer's wireup message")
    cdef Library* ucx = library_for_peer(theirs.version)
    return (link_new(setup, <Link**>out)
            or link_start(<Link*>out[0], ucx, common_caps(<Link*>out[0], theirs))
            or write_message(<Link*>out[0], <WireupMessage*>answer))


cdef int wireup_join(void* handle, const void* answer, size_t length) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef const WireupMessage* theirs = <const WireupMessage*>answer
    if length <= WIREUP_HEADER_SIZE:
        return fail_malformed("the peer's wireup message")
    cdef Library* ucx = library_for_peer(theirs.version)
    cdef WireupMessage ours
    if not library_is_release(ucx, theirs.version):
        return engine().fail(ENODEV, "UCX is %s here and %.*s at the client; give both the same "
                             "release with ucx_library", ucx.version, MAX_VERSION, theirs.version)
    cdef int result = (link_start(link, ucx, common_caps(link, theirs))
                       or link_connect(link, theirs.address) or write_message(link, &ours))
    cdef iovec message = iovec(&ours, result)
    return result if result < 0 else min(channel_send(link, &message, 1, 0), 0)


cdef int connect_to_listener(Link* link) noexcept nogil:
    cdef WireupMessage theirs
    cdef iovec buffer = iovec(&theirs, sizeof(theirs))
    cdef ssize_t length = channel_recv(link, &buffer, 1)
    # This message does not respond to our hello, which UCX may hold until we have polled again.
    link.channel.peer_seen = False
    if length <= 0:
        return <int>length or -EAGAIN
    if length <= WIREUP_HEADER_SIZE:
        return fail_malformed("the peer's wireup message")
    return link_connect(link, theirs.address)


cdef int wireup_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    while link_progress(link, NULL, NULL):
        pass
    cdef int result = connect_to_listener(link) if link.ep == NULL else 0
    result = result or channel_hello(&link.channel)
    link_arm(link, SKIFF_WAKE_INPUT, wait)
    event_fd_set_timer(&link.event_fd, True)
    return result


cdef int ucx_probe(const skiff_settings* settings, char* detail, size_t capacity,
                   const char* name) noexcept nogil:
    cdef Library* ucx = NULL
    cdef ucp_context* context = NULL
    cdef int result = (library_load(settings, &ucx)
                       or (capacity and context_open(ucx, NULL, SHARED_MEMORY, &context)))
    if context != NULL:
        context_close(ucx, context)
        snprintf(detail, capacity, "UCX %s from %s", ucx.version, ucx.path)
    return result


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_KEEPALIVE
    table.frames_name = "active-messages"
    table.native_name = "put-get"
    table.probe, table.offer, table.connect = ucx_probe, wireup_offer, wireup_connect
    table.join, table.establish = wireup_join, wireup_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.expose, table.conceal = region_register, region_deregister
    table.attach, table.detach = rkey_unpack, rkey_release
    table.start, table.submit, table.landed = rma_start, rma_submit, rma_landed
    table.completed = rma_completed
    table.arm, table.abort, table.close = link_arm, link_abort, link_close
    return table
