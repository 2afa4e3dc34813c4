"""The shm transport: its table of functions, and its wireup over a Unix socket.

The client sends the token, the rings' memfd and two eventfds. The listener offers an abstract
socket, which only a process in the same network namespace can reach. At a unix: address the offer
is empty, and the client makes a second connection to that address.
"""
from libc.errno cimport EAGAIN, EMFILE, ENODEV, EPERM, errno
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset, strcmp
from posix.fcntl cimport fcntl
from posix.unistd cimport close, ftruncate

from pyx.includes.api cimport skiff_settings
from pyx.includes.limits cimport free_descriptors
from pyx.includes.linux cimport (
    AF_UNIX, EFD_CLOEXEC, EFD_NONBLOCK, F_ADD_SEALS, F_SEAL_SHRINK, MFD_ALLOW_SEALING, MFD_CLOEXEC,
    MSG_NOSIGNAL, POLLIN, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET,
    SO_PEERCRED, accept4, bind, connect, eventfd, getrandom, getsockopt, listen, memfd_create,
    pollfd, send, sockaddr, sockaddr_un, socket, socklen_t, ucred,
)
from pyx.includes.passing cimport MAX_PASSED, send_descriptors
from pyx.includes.transport_api cimport (
    SKIFF_LINK_ADDRESSES, SKIFF_LINK_INSTANT, SKIFF_LINK_PRIVATE, SKIFF_TOKEN_LENGTH, skiff_host,
    skiff_link_setup, skiff_transport,
)
from transports.common.host cimport engine, fail_errno, fail_malformed, fail_memory, plugin_init
from transports.shm.descriptors cimport receive_descriptors
from transports.shm.inline_request cimport inline_request_send, inline_request_serve
from transports.shm.link cimport HEADER_SIZE, RING_SIZE, Link
from transports.shm.ring cimport (
    ring_arm, ring_consume, ring_send, ring_trim, ring_view, ring_waker_core, rings_close,
    rings_map,
)
from transports.shm.rma cimport region_register, rkey_release, rkey_unpack, rma_get, rma_put

cdef enum:
    BACKLOG = 8


cdef int fail_step(const char* step) noexcept nogil:
    return fail_errno(ENODEV, step, errno)


cdef int shm_probe(const skiff_settings* settings, char* detail, size_t capacity,
                   const char* name) noexcept nogil:
    cdef int file = memfd_create("skiff-probe", MFD_CLOEXEC)
    if file < 0:
        return fail_step("create shared memory with memfd_create")
    close(file)
    snprintf(detail, capacity, "shared memory, between processes of this host")
    return 0


cdef void shm_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    rings_close(link)
    engine().drop(link.socket)
    engine().drop(link.our_eventfd)
    engine().drop(link.their_eventfd)
    free(link)


cdef Link* link_new(const skiff_link_setup* setup, void** out) noexcept nogil:
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    if link != NULL:
        out[0] = link
        link.socket = link.our_eventfd = link.their_eventfd = -1
        link.cross_memory = strcmp(engine().setting(setup.settings, "shm_cross_memory"),
                                   "true") == 0
        memcpy(link.token, setup.token, SKIFF_TOKEN_LENGTH)
    return link


cdef int open_socket(Link* link, int kind) noexcept nogil:
    link.socket = engine().keep(socket(AF_UNIX, kind | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))
    return fail_step("open a Unix socket") if link.socket < 0 else 0


cdef int listen_abstract(Link* link, sockaddr_un* address) noexcept nogil:
    cdef unsigned long name[2]
    memset(address, 0, sizeof(sockaddr_un))
    address.sun_family = AF_UNIX
    if getrandom(name, sizeof(name), 0) < 0:
        return fail_step("name a Unix socket")
    snprintf(&address.sun_path[1], sizeof(address.sun_path) - 1, "skiff-%016lx%016lx", name[0],
             name[1])
    if (open_socket(link, SOCK_SEQPACKET) < 0
            or bind(link.socket, <sockaddr*>address, sizeof(sockaddr_un)) < 0
            or listen(link.socket, BACKLOG) < 0):
        return fail_step("open a Unix socket")
    link.listening = True
    return sizeof(sockaddr_un)


cdef int shm_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef Link* link = link_new(setup, out)
    if link == NULL:
        return fail_memory()
    link.awaits_rings = setup.local.sa_family == AF_UNIX
    return 0 if link.awaits_rings else listen_abstract(link, <sockaddr_un*>offer)


cdef void identify_peer(Link* link) noexcept nogil:
    cdef ucred credentials
    cdef socklen_t length = sizeof(credentials)
    if getsockopt(link.socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0:
        link.peer = credentials.pid


cdef int share_rings(Link* link, int file) noexcept nogil:
    link.our_eventfd = engine().keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    link.their_eventfd = engine().keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    cdef int passed[MAX_PASSED]
    passed[0], passed[1], passed[2] = file, link.our_eventfd, link.their_eventfd
    if (file < 0 or link.our_eventfd < 0 or link.their_eventfd < 0
            or ftruncate(file, HEADER_SIZE + 2 * RING_SIZE) < 0
            or fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) < 0):
        return fail_step("create the shared memory")
    if rings_map(link, file, 0) < 0:
        return -ENODEV
    if send_descriptors(link.socket, link.token, SKIFF_TOKEN_LENGTH, passed, MAX_PASSED) < 0:
        return fail_step("pass the shared memory to the listener")
    return 0


cdef int connect_abstract(Link* link, const sockaddr_un* address) noexcept nogil:
    cdef int result = open_socket(link, SOCK_SEQPACKET)
    if result == 0 and connect(link.socket, <const sockaddr*>address, sizeof(sockaddr_un)) < 0:
        return engine().fail(ENODEV, "the peer is on another host, or in another network namespace")
    return result


cdef int connect_again(Link* link, const skiff_link_setup* setup) noexcept nogil:
    if setup.peer.sa_family != AF_UNIX:
        return engine().fail(ENODEV,
                             "the peer is behind a proxy, which cannot pass shared memory on")
    cdef int result = open_socket(link, SOCK_STREAM)
    # The engine reads this copy of the token, and would drop descriptors that came with it.
    if result == 0 and (connect(link.socket, setup.peer, setup.peer_length) < 0
                        or send(link.socket, link.token, SKIFF_TOKEN_LENGTH, MSG_NOSIGNAL) < 0):
        return fail_step("make a second connection to the listener")
    return result


cdef int send_rings(Link* link) noexcept nogil:
    identify_peer(link)
    cdef int file = engine().keep(memfd_create("skiff-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING))
    cdef int result = share_rings(link, file)
    engine().drop(file)
    return result


cdef int shm_connect(const skiff_link_setup* setup, const void* offer, size_t length, void* answer,
                     void** out) noexcept nogil:
    cdef const sockaddr_un* address = <const sockaddr_un*>offer
    if length != 0 and (length != sizeof(sockaddr_un) or address.sun_path[0] != 0):
        return fail_malformed("the listener's offer")
    cdef Link* link = link_new(setup, out)
    if link == NULL:
        return fail_memory()
    cdef int result = connect_abstract(link, address) if length else connect_again(link, setup)
    return result or send_rings(link)


cdef void shm_adopt(void* handle, int descriptor) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.socket < 0:
        link.socket = descriptor
    else:
        engine().drop(descriptor)


cdef int adopt_rings(Link* link, int* passed) noexcept nogil:
    """Takes ownership of the two eventfds in `passed`."""
    link.their_eventfd, link.our_eventfd, passed[1], passed[2] = passed[1], passed[2], -1, -1
    if link.our_eventfd >= 0:
        return rings_map(link, passed[0], 1)
    if free_descriptors() < MAX_PASSED:
        return engine().fail(EMFILE, "no file descriptors are left to receive the shared memory")
    return engine().fail(ENODEV,
                         "the client's shared memory did not arrive; a proxy cannot pass it on")


cdef int receive_rings(Link* link, int sender) noexcept nogil:
    """Returns -EAGAIN if nothing has arrived, and -EPERM if the sender is not our client."""
    cdef unsigned char token[SKIFF_TOKEN_LENGTH]
    cdef int passed[MAX_PASSED]
    cdef ssize_t length = receive_descriptors(sender, token, sizeof(token), passed, MAX_PASSED)
    cdef int result = -EAGAIN if length < 0 and errno == EAGAIN else -EPERM
    if length == sizeof(token) and memcmp(token, link.token, sizeof(token)) == 0:
        link.listening = link.awaits_rings = False
        result = adopt_rings(link, passed)
    for descriptor in passed:
        engine().drop(descriptor)
    return result


cdef int accept_client(Link* link) noexcept nogil:
    # The client has sent everything by now, so there is never a reason to wait.
    cdef int result = 0
    cdef int accepted
    while link.listening:
        accepted = engine().keep(accept4(link.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))
        if accepted < 0:
            return fail_step("accept the Unix socket")
        result = receive_rings(link, accepted)
        if not link.listening:
            link.socket, accepted = accepted, link.socket
        engine().drop(accepted)
    return result


cdef int await_rings(Link* link, pollfd* wait) noexcept nogil:
    if link.socket < 0:
        return -EAGAIN
    cdef int result = receive_rings(link, link.socket)
    if result == -EAGAIN:
        wait.fd, wait.events = link.socket, POLLIN
    elif link.awaits_rings:
        return engine().fail(ENODEV, "the client's second connection closed without shared memory")
    return result


cdef int shm_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    if not (link.listening or link.awaits_rings):
        return 0
    cdef int result = accept_client(link) if link.listening else await_rings(link, wait)
    if result == 0:
        identify_peer(link)
    return result


cdef uint32_t* shm_shared_word(void* handle, int ours) noexcept nogil:
    cdef Link* link = <Link*>handle
    return &(link.ours if ours else link.theirs).shared_word


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_INSTANT | SKIFF_LINK_PRIVATE | SKIFF_LINK_ADDRESSES
    table.frames_name = "ring"
    table.native_name = "cross-memory"
    table.probe, table.offer, table.connect = shm_probe, shm_offer, shm_connect
    table.establish, table.arm, table.close = shm_establish, ring_arm, shm_close
    table.send, table.view, table.consume = ring_send, ring_view, ring_consume
    table.expose, table.attach, table.detach = region_register, rkey_unpack, rkey_release
    table.put, table.get = rma_put, rma_get
    table.waker_core, table.trim = ring_waker_core, ring_trim
    table.express, table.progress = inline_request_send, inline_request_serve
    table.shared_word, table.adopt = shm_shared_word, shm_adopt
    return table
