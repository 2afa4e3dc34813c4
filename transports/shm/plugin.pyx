"""The shm transport. The client sends the token, the rings' memfd and two bells over a Unix socket.

The listener offers an abstract one, which only a process in the same network namespace can reach.
At a unix: address its offer is empty, and the client makes a second connection to that address.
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
from transports.common.host cimport engine, engine_set, fail_because, fail_malformed, fail_memory
from transports.contract cimport (
    SKIFF_LINK_INSTANT, SKIFF_LINK_PRIVATE, SKIFF_TOKEN_LENGTH, SKIFF_TRANSPORT_VERSION, skiff_host,
    skiff_link_setup, skiff_transport,
)
from transports.shm.descriptors cimport receive_descriptors
from transports.shm.inline_request cimport express_ask, express_serve
from transports.shm.link cimport HEADER_SIZE, RING_SIZE, Link
from transports.shm.ring cimport (
    ring_arm, ring_consume, ring_send, ring_trim, ring_view, ring_waker_core, rings_close,
    rings_map,
)
from transports.shm.rma cimport region_attach, region_detach, region_expose, region_get, region_put

cdef enum:
    BACKLOG = 8

cdef skiff_transport table


cdef int failed(const char* step) noexcept nogil:
    return fail_because(ENODEV, step, errno)


cdef int shm_probe(const skiff_settings* settings, char* detail, size_t capacity,
                   const char* name) noexcept nogil:
    cdef int file = memfd_create("skiff-probe", MFD_CLOEXEC)
    if file < 0:
        return failed("create shared memory with memfd_create")
    close(file)
    snprintf(detail, capacity, "shared memory, between processes of this host")
    return 0


cdef void shm_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    rings_close(link)
    engine().drop(link.socket)
    engine().drop(link.our_bell)
    engine().drop(link.their_bell)
    free(link)


cdef Link* link_new(const skiff_link_setup* setup) noexcept nogil:
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    if link != NULL:
        link.socket = link.our_bell = link.their_bell = -1
        link.cross_memory = strcmp(engine().setting(setup.settings, "shm_cross_memory"),
                                   "true") == 0
        memcpy(link.token, setup.token, SKIFF_TOKEN_LENGTH)
    return link


cdef int open_socket(Link* link, int kind) noexcept nogil:
    link.socket = engine().keep(socket(AF_UNIX, kind | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))
    return failed("open a Unix socket") if link.socket < 0 else 0


cdef int keep_or_close(Link* link, int result, void** out) noexcept nogil:
    if result < 0:
        shm_close(link)
    else:
        out[0] = link
    return result


cdef int open_door(Link* link, sockaddr_un* address) noexcept nogil:
    cdef unsigned long name[2]
    memset(address, 0, sizeof(sockaddr_un))
    address.sun_family = AF_UNIX
    if getrandom(name, sizeof(name), 0) < 0:
        return failed("name a Unix socket")
    snprintf(&address.sun_path[1], sizeof(address.sun_path) - 1, "skiff-%016lx%016lx", name[0],
             name[1])
    if (open_socket(link, SOCK_SEQPACKET) < 0
            or bind(link.socket, <sockaddr*>address, sizeof(sockaddr_un)) < 0
            or listen(link.socket, BACKLOG) < 0):
        return failed("open a Unix socket")
    link.listening = True
    return sizeof(sockaddr_un)


cdef int shm_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef Link* link = link_new(setup)
    if link == NULL:
        return fail_memory()
    link.awaits_rings = setup.local.sa_family == AF_UNIX
    cdef int length = 0 if link.awaits_rings else open_door(link, <sockaddr_un*>offer)
    return keep_or_close(link, length, out)


cdef void identify_peer(Link* link) noexcept nogil:
    cdef ucred credentials
    cdef socklen_t length = sizeof(credentials)
    if getsockopt(link.socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0:
        link.peer = credentials.pid


cdef int share_rings(Link* link, int file) noexcept nogil:
    link.our_bell = engine().keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    link.their_bell = engine().keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    cdef int passed[MAX_PASSED]
    passed[0], passed[1], passed[2] = file, link.our_bell, link.their_bell
    if (file < 0 or link.our_bell < 0 or link.their_bell < 0
            or ftruncate(file, HEADER_SIZE + 2 * RING_SIZE) < 0
            or fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) < 0):
        return failed("create the rings")
    if rings_map(link, file, 0) < 0:
        return -ENODEV
    if send_descriptors(link.socket, link.token, SKIFF_TOKEN_LENGTH, passed, MAX_PASSED) < 0:
        return failed("pass the rings to the listener")
    return 0


cdef int dial_offered(Link* link, const sockaddr_un* address) noexcept nogil:
    cdef int result = open_socket(link, SOCK_SEQPACKET)
    if result == 0 and connect(link.socket, <const sockaddr*>address, sizeof(sockaddr_un)) < 0:
        return engine().fail(ENODEV, "the peer is on another host, or in another network namespace")
    return result


cdef int dial_again(Link* link, const skiff_link_setup* setup) noexcept nogil:
    if setup.peer.sa_family != AF_UNIX:
        return engine().fail(ENODEV, "the peer is behind a proxy")
    cdef int result = open_socket(link, SOCK_STREAM)
    # The engine reads this copy of the token, and would drop descriptors that came with it.
    if result == 0 and (connect(link.socket, setup.peer, setup.peer_length) < 0
                        or send(link.socket, link.token, SKIFF_TOKEN_LENGTH, MSG_NOSIGNAL) < 0):
        return failed("make a second connection to the listener")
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
    cdef Link* link = link_new(setup)
    if link == NULL:
        return fail_memory()
    cdef int result = dial_offered(link, address) if length else dial_again(link, setup)
    return keep_or_close(link, result or send_rings(link), out)


cdef void shm_adopt(void* handle, int descriptor) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.socket < 0:
        link.socket = descriptor
    else:
        engine().drop(descriptor)


cdef int map_rings(Link* link, int* passed) noexcept nogil:
    """Takes the bells out of `passed`."""
    link.their_bell, link.our_bell, passed[1], passed[2] = passed[1], passed[2], -1, -1
    if link.our_bell >= 0:
        return rings_map(link, passed[0], 1)
    if free_descriptors() < MAX_PASSED:
        return engine().fail(EMFILE, "there are no descriptors for the rings")
    return engine().fail(ENODEV, "the rings did not arrive; a proxy cannot pass them on")


cdef int take_rings(Link* link, int sender) noexcept nogil:
    """EAGAIN means that nothing has come, and EPERM that the sender is not our client."""
    cdef unsigned char token[SKIFF_TOKEN_LENGTH]
    cdef int passed[MAX_PASSED]
    cdef ssize_t length = receive_descriptors(sender, token, sizeof(token), passed, MAX_PASSED)
    cdef int result = -EAGAIN if length < 0 and errno == EAGAIN else -EPERM
    if length == sizeof(token) and memcmp(token, link.token, sizeof(token)) == 0:
        link.listening = link.awaits_rings = False
        result = map_rings(link, passed)
    for descriptor in passed:
        engine().drop(descriptor)
    return result


cdef int accept_client(Link* link) noexcept nogil:
    # The client has sent everything by now, so there is never a reason to wait.
    cdef int result = 0
    cdef int visitor
    while link.listening:
        visitor = engine().keep(accept4(link.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))
        if visitor < 0:
            return failed("accept the Unix socket")
        result = take_rings(link, visitor)
        if not link.listening:
            link.socket, visitor = visitor, link.socket
        engine().drop(visitor)
    return result


cdef int await_rings(Link* link, pollfd* wait) noexcept nogil:
    if link.socket < 0:
        return -EAGAIN
    cdef int result = take_rings(link, link.socket)
    if result == -EAGAIN:
        wait.fd, wait.events = link.socket, POLLIN
    elif link.awaits_rings:
        return engine().fail(ENODEV, "the client's second connection has ended")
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
    engine_set(host)
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(table)
    table.traits = SKIFF_LINK_INSTANT | SKIFF_LINK_PRIVATE
    table.frames_name = "ring"
    table.native_name = "cross-memory"
    table.probe, table.offer, table.connect = shm_probe, shm_offer, shm_connect
    table.establish, table.arm, table.close = shm_establish, ring_arm, shm_close
    table.send, table.view, table.consume = ring_send, ring_view, ring_consume
    table.expose, table.attach, table.detach = region_expose, region_attach, region_detach
    table.put, table.get = region_put, region_get
    table.waker_core, table.trim = ring_waker_core, ring_trim
    table.express, table.progress = express_ask, express_serve
    table.shared_word, table.adopt = shm_shared_word, shm_adopt
    return &table
