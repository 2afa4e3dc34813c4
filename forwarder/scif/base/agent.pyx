"""The agent: a thread that notices each epd's last close, and accepts other processes' calls.

It listens on an abstract Unix socket. Each epd's name holds the agent's id, so any process that has
the epd can find the agent.
"""
from libc.errno cimport EINTR, ENOMEM, errno
from libc.stdio cimport snprintf, sscanf
from libc.string cimport memset
from posix.unistd cimport close, usleep

from pyx.includes.linux cimport (
    AF_UNIX, EPOLLET, EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, SOCK_CLOEXEC, SOCK_NONBLOCK,
    SOCK_STREAM, SOMAXCONN, accept4, bind, connect, epoll_create1, epoll_ctl, epoll_event,
    epoll_wait, getrandom, getsockname, listen, retried, sockaddr, sockaddr_un, socket, socklen_t,
)
from pyx.includes.threads cimport thread_spawn

cdef enum:
    RETRY_MICROSECONDS = 10000

cdef uint64_t own_id  # 0 until it runs
cdef int listener, epoll_fd
cdef CloseCallback close_callback
cdef ConnectCallback connect_callback


cdef void agent_init(CloseCallback on_close, ConnectCallback on_connect) noexcept nogil:
    global close_callback, connect_callback
    close_callback, connect_callback = on_close, on_connect


cdef void fill_random(void* place, size_t length) noexcept nogil:
    retried(getrandom(place, length, 0))


cdef socklen_t socket_name(uint64_t agent, uint64_t inode, sockaddr_un* name) noexcept nogil:
    """The agent's own socket has inode 0. The 1 is the protocol's version."""
    memset(name, 0, sizeof(sockaddr_un))
    name.sun_family = AF_UNIX
    return sizeof(name.sun_family) + 1 + snprintf(&name.sun_path[1], sizeof(name.sun_path) - 1,
                                                  "skiff-scif-1/%lx/%lx", agent, inode)


cdef uint64_t agent_of(int epd) noexcept nogil:
    cdef sockaddr_un name
    cdef socklen_t length = sizeof(name) - 1
    cdef uint64_t agent, inode
    memset(&name, 0, sizeof(name))
    if (getsockname(epd, <sockaddr*>&name, &length) < 0
            or name.sun_family != AF_UNIX or name.sun_path[0] != 0
            or sscanf(&name.sun_path[1], "skiff-scif-1/%lx/%lx", &agent, &inode) != 2):
        return 0
    return agent if inode else 0


cdef uint64_t agent_id() noexcept nogil:
    return own_id


cdef int agent_connect(uint64_t agent) noexcept nogil:
    cdef sockaddr_un name
    cdef socklen_t length = socket_name(agent, 0, &name)
    cdef int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)
    if connection < 0:
        return -errno
    if retried(connect(connection, <sockaddr*>&name, length)) == 0:
        return connection
    cdef int failure = errno
    close(connection)
    return -failure


cdef void* agent_main(void* unused) noexcept nogil:
    cdef epoll_event event
    cdef int client
    while True:
        if epoll_wait(epoll_fd, &event, 1, -1) != 1:
            if errno != EINTR:  # the program has closed our descriptors
                return NULL
        elif event.data.u64 != 0:
            close_callback(event.data.u64)
        else:
            client = accept4(listener, NULL, NULL, SOCK_CLOEXEC)
            if client >= 0:
                connect_callback(client)
            else:
                usleep(RETRY_MICROSECONDS)


cdef int epoll_add(int descriptor, unsigned events, uint64_t inode) noexcept nogil:
    cdef epoll_event event
    event.events, event.data.u64 = events, inode
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, descriptor, &event)


cdef int agent_start() noexcept nogil:
    global listener, epoll_fd, own_id
    cdef sockaddr_un name
    cdef uint64_t id = 0
    cdef int result = 0
    fill_random(&id, sizeof(id))
    id |= 1
    epoll_fd = epoll_create1(EPOLL_CLOEXEC)
    listener = (socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) if epoll_fd >= 0
                else -1)
    if (listener < 0 or bind(listener, <sockaddr*>&name, socket_name(id, 0, &name)) < 0
            or listen(listener, SOMAXCONN) < 0 or epoll_add(listener, EPOLLIN, 0) < 0):
        result = -errno
    elif thread_spawn("scif-agent", agent_main, NULL) < 0:
        result = -ENOMEM
    if result == 0:
        own_id = id
    else:
        close(epoll_fd)
        close(listener)
    return result


cdef int agent_watch(Readiness* readiness) noexcept nogil:
    cdef sockaddr_un name
    cdef int result = 0 if own_id else agent_start()
    if result < 0:
        return result
    cdef socklen_t length = socket_name(own_id, readiness.inode, &name)
    if (bind(readiness.first_epd, <sockaddr*>&name, length) < 0
            or epoll_add(readiness.control, EPOLLET, readiness.inode) < 0):
        return -errno
    return 0


cdef void agent_after_fork() noexcept nogil:
    global own_id
    if own_id:
        close(listener)
        close(epoll_fd)
    own_id = 0
