"""Agrees on a release of UCX, and swaps the workers' addresses.

A release can abort on what another sends it, so the listening side starts its worker only when it
knows the client's. Its address is then the first message on the link.
"""
from libc.errno cimport EAGAIN, ENODEV
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memset, strcpy
from posix.stat cimport stat, struct_stat
from posix.uio cimport iovec

from pyx.includes.boot_id cimport read_boot_id
from pyx.includes.rdma_devices cimport has_rdma_device
from transports.common.channel cimport channel_greet, channel_recv, channel_send
from transports.common.event_fd cimport waker_tick
from transports.common.host cimport engine, fail_malformed
from transports.contract cimport SKIFF_MAX_OFFER, SKIFF_WAKE_INPUT
from transports.ucx.context cimport RDMA_DEVICES, SHARED_MEMORY
from transports.ucx.library cimport library_for_peer, library_is_release, library_load
from transports.ucx.link cimport (
    BOOT_ID, Link, Whereabouts, link_arm, link_new, link_progress, link_reach, link_start,
    link_write_address,
)
from transports.ucx.peer_user cimport peer_socket_is_ours
from transports.ucx.ucp cimport VERSION_TEXT, Library

cdef enum:
    HEADING = VERSION_TEXT + BOOT_ID + 16
    ADDRESS_ROOM = SKIFF_MAX_OFFER - HEADING

cdef struct Introduction:
    char version[VERSION_TEXT]
    Whereabouts where
    uint64_t has_rdma_device
    char address[ADDRESS_ROOM]


cdef int open_link(const skiff_link_setup* setup, void** out) noexcept nogil:
    cdef struct_stat status
    cdef int result = link_new(setup, <Link**>out)
    if result < 0:
        return result
    cdef Whereabouts* here = &(<Link*>out[0]).here
    read_boot_id(here.boot_id, BOOT_ID)
    if stat("/proc/thread-self/ns/net", &status) == 0:
        here.network_namespace = status.st_ino
    (<Link*>out[0]).has_rdma_device = has_rdma_device()
    (<Link*>out[0]).peer_socket_is_ours = peer_socket_is_ours(setup)
    return 0


cdef unsigned means_shared_with(Link* link, const Introduction* theirs) noexcept nogil:
    # UCX's shared memory, and the puts that it imitates in software, check no bounds.
    link.other_user = (memcmp(link.here.boot_id, theirs.where.boot_id, BOOT_ID) == 0
                       and not link.peer_socket_is_ours)
    if link.other_user:
        return 0
    # UCX would share memory across network namespaces too, where its wake-ups do not arrive.
    return ((SHARED_MEMORY if memcmp(&link.here, &theirs.where, sizeof(Whereabouts)) == 0 else 0)
            | (RDMA_DEVICES if theirs.has_rdma_device and link.has_rdma_device else 0))


cdef int introduce(Link* link, Introduction* ours) noexcept nogil:
    """Returns its length. Until the worker has started, the address is left out."""
    memset(ours, 0, HEADING)
    strcpy(ours.version, link.ucx.version)
    ours.where, ours.has_rdma_device = link.here, link.has_rdma_device
    cdef int length = link_write_address(link, ours.address, ADDRESS_ROOM) if link.worker else 0
    return length if length < 0 else HEADING + length


cdef int meeting_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef int result = open_link(setup, out)
    cdef Link* link = <Link*>out[0]
    if result < 0:
        return result
    link.channel.listening = True
    return library_load(setup.settings, &link.ucx) or introduce(link, <Introduction*>offer)


cdef int meeting_connect(const skiff_link_setup* setup, const void* offer, size_t length,
                         void* answer, void** out) noexcept nogil:
    cdef const Introduction* theirs = <const Introduction*>offer
    if length < HEADING:
        return fail_malformed("the peer's introduction")
    cdef Library* ucx = library_for_peer(theirs.version)
    return (open_link(setup, out)
            or link_start(<Link*>out[0], ucx, means_shared_with(<Link*>out[0], theirs))
            or introduce(<Link*>out[0], <Introduction*>answer))


cdef int meeting_join(void* handle, const void* answer, size_t length) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef const Introduction* theirs = <const Introduction*>answer
    if length <= HEADING:
        return fail_malformed("the peer's introduction")
    cdef Library* ucx = library_for_peer(theirs.version)
    cdef Introduction ours
    if not library_is_release(ucx, theirs.version):
        return engine().fail(ENODEV, "UCX is %s, and the client's is %.*s; give both the same "
                             "release with ucx_library", ucx.version, VERSION_TEXT, theirs.version)
    cdef int result = (link_start(link, ucx, means_shared_with(link, theirs))
                       or link_reach(link, theirs.address) or introduce(link, &ours))
    cdef iovec message = iovec(&ours, result)
    return result if result < 0 else min(channel_send(link, &message, 1, 0), 0)


cdef int hear_listener(Link* link) noexcept nogil:
    cdef Introduction theirs
    cdef iovec room = iovec(&theirs, sizeof(theirs))
    cdef ssize_t length = channel_recv(link, &room, 1)
    # This is no reply to our greeting, which UCX may hold until we have polled some more.
    link.channel.heard = False
    if length <= 0:
        return <int>length or -EAGAIN
    if length <= HEADING:
        return fail_malformed("the peer's introduction")
    return link_reach(link, theirs.address)


cdef int meeting_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    while link_progress(link, NULL, NULL):
        pass
    cdef int result = hear_listener(link) if link.ep == NULL else 0
    result = result or channel_greet(&link.channel)
    link_arm(link, SKIFF_WAKE_INPUT, wait)
    waker_tick(&link.waker, True)
    return result
