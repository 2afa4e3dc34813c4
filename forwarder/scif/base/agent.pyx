"""The thread that does a driver's housekeeping: it notices last closes, and lets visitors in.

It listens on an abstract Unix socket. Each epd is named after that, so whoever has one can find it.
"""
from libc.errno cimport EINTR, ENOMEM, errno
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf, sscanf
from libc.string cimport memset
from posix.unistd cimport close, usleep

from pyx.includes.linux cimport (
    AF_UNIX, EPOLLET, EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, SOCK_CLOEXEC, SOCK_NONBLOCK,
    SOCK_STREAM, SOMAXCONN, accept4, bind, connect, epoll_create1, epoll_ctl, epoll_event,
    epoll_wait, getrandom, getsockname, listen, sockaddr, sockaddr_un, socket, socklen_t,
)
from pyx.includes.threads cimport thread_spawn

cdef enum:
    RETRY_MICROSECONDS = 10000

cdef uint64_t identity  # 0 until it runs
cdef int door, poller
cdef CloseCallback close_callback
cdef ConnectCallback connect_callback


cdef void keeper_init(CloseCallback on_close, ConnectCallback on_connect) noexcept nogil:
    global close_callback, connect_callback
    close_callback, connect_callback = on_close, on_connect


cdef void fill_randomly(void* place, size_t length) noexcept nogil:
    while getrandom(place, length, 0) < 0 and errno == EINTR:
        pass


cdef socklen_t name_of(uint64_t keeper, uint64_t inode, sockaddr_un* name) noexcept nogil:
    """The keeper's own name has inode 0. The 1 is the version of what visitors say."""
    memset(name, 0, sizeof(sockaddr_un))
    name.sun_family = AF_UNIX
    return sizeof(name.sun_family) + 1 + snprintf(
        &name.sun_path[1], sizeof(name.sun_path) - 1, "skiff-scif-1/%lx/%lx", keeper, inode)


cdef uint64_t keeper_of(int epd) noexcept nogil:
    cdef sockaddr_un name
    cdef socklen_t length = sizeof(name) - 1
    cdef uint64_t keeper, inode
    memset(&name, 0, sizeof(name))
    if (getsockname(epd, <sockaddr*>&name, &length) < 0 or name.sun_family != AF_UNIX
            or name.sun_path[0] != 0
            or sscanf(&name.sun_path[1], "skiff-scif-1/%lx/%lx", &keeper, &inode) != 2):
        return 0
    return keeper if inode else 0


cdef uint64_t keeper_id() noexcept nogil:
    return identity


cdef int keeper_dial(uint64_t keeper) noexcept nogil:
    cdef sockaddr_un name
    cdef socklen_t length = name_of(keeper, 0, &name)
    cdef int failure = EINTR
    cdef int dialled = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)
    if dialled < 0:
        return -errno
    while failure == EINTR:
        if connect(dialled, <sockaddr*>&name, length) == 0:
            return dialled
        failure = errno
    close(dialled)
    return -failure


cdef void* keep_house(void* unused) noexcept nogil:
    cdef epoll_event event
    cdef int visitor
    while True:
        if epoll_wait(poller, &event, 1, -1) != 1:
            if errno != EINTR:  # the program has closed our descriptors
                return NULL
        elif event.data.u64 != 0:
            close_callback(event.data.u64)
        else:
            visitor = accept4(door, NULL, NULL, SOCK_CLOEXEC)
            if visitor >= 0:
                connect_callback(visitor)
            else:
                usleep(RETRY_MICROSECONDS)


cdef int watch(int descriptor, unsigned events, uint64_t inode) noexcept nogil:
    cdef epoll_event event
    event.events, event.data.u64 = events, inode
    return epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event)


cdef int start() noexcept nogil:
    global door, poller, identity
    cdef sockaddr_un name
    cdef uint64_t drawn = 0
    cdef int result = 0
    fill_randomly(&drawn, sizeof(drawn))
    drawn |= 1
    poller = epoll_create1(EPOLL_CLOEXEC)
    door = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) if poller >= 0 else -1
    if (door < 0 or bind(door, <sockaddr*>&name, name_of(drawn, 0, &name)) < 0
            or listen(door, SOMAXCONN) < 0 or watch(door, EPOLLIN, 0) < 0):
        result = -errno
    elif thread_spawn("scif-keeper", keep_house, NULL) < 0:
        result = -ENOMEM
    if result == 0:
        identity = drawn
    else:
        close(poller)
        close(door)
    return result


cdef int keeper_watch(Readiness* readiness) noexcept nogil:
    cdef sockaddr_un name
    cdef int result = 0 if identity else start()
    if result < 0:
        return result
    cdef socklen_t length = name_of(identity, readiness.inode, &name)
    if (bind(readiness.first_number, <sockaddr*>&name, length) < 0
            or watch(readiness.control, EPOLLET, readiness.inode) < 0):
        return -errno
    return 0


cdef void keeper_after_fork() noexcept nogil:
    global identity
    if identity:
        close(door)
        close(poller)
    identity = 0
