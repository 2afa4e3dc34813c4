"""The tcp transport: one more connection to the listener, joined with the handshake's token."""
from libc.errno cimport EAGAIN, ECONNRESET, EFAULT, EINPROGRESS, ENOMEM, errno
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strcmp, strerror
from posix.uio cimport iovec

from pyx.api cimport skiff_settings
from pyx.linux cimport (
    MSG_MORE, MSG_NOSIGNAL, POLLIN, POLLOUT, SO_ERROR, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_STREAM,
    SOL_SOCKET, connect, getsockopt, msghdr, poll, pollfd, recv, recvmsg, send, sendmsg, socket,
    socklen_t,
)
from transports.contract cimport (
    SKIFF_LINK_BORROWS, SKIFF_SEND_STABLE, SKIFF_TOKEN_LENGTH, SKIFF_TRANSPORT_VERSION,
    SKIFF_WAKE_INPUT, SKIFF_WAKE_ROOM, skiff_host, skiff_link_setup, skiff_transport,
)
from transports.tcp.lender cimport Lender, lender_close, lender_open, lender_send
from transports.tcp.tuning cimport tune

cdef struct Link:
    int socket
    bint joining
    Lender lender
    unsigned char token[SKIFF_TOKEN_LENGTH]

cdef const skiff_host* host
cdef skiff_transport table


cdef int tcp_probe(const skiff_settings* settings, char* detail, size_t capacity) noexcept nogil:
    snprintf(detail, capacity, "IPv4 and IPv6 sockets")
    return 0


cdef int link_new(const skiff_link_setup* setup, void** out) noexcept nogil:
    cdef Link* link = <Link*>calloc(1, sizeof(Link))
    if link == NULL:
        return host.fail(ENOMEM, "out of memory")
    link.socket = -1
    link.lender.allowed = strcmp(host.setting(setup.settings, "tcp_zero_copy"), "true") == 0
    out[0] = link
    return 0


cdef int tcp_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    return link_new(setup, out)


cdef void tcp_adopt(void* handle, int descriptor) noexcept nogil:
    (<Link*>handle).socket = descriptor
    tune(descriptor)


cdef int cannot_join(int error) noexcept nogil:
    return host.fail(error, "cannot open a second connection: %s", strerror(error))


cdef int tcp_connect(const skiff_link_setup* setup, const void* offer, size_t length, void* answer,
                     void** out) noexcept nogil:
    cdef int descriptor = host.keep(
        socket(setup.peer.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))
    cdef int result
    if descriptor < 0 or (connect(descriptor, setup.peer, setup.peer_length) < 0
                          and errno != EINPROGRESS):
        result = cannot_join(errno)
    else:
        result = link_new(setup, out)
    if result < 0:
        host.drop(descriptor)
        return result
    cdef Link* link = <Link*>out[0]
    link.socket, link.joining = descriptor, True
    memcpy(link.token, setup.token, SKIFF_TOKEN_LENGTH)
    return 0


cdef int tcp_establish(void* handle, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef int error = 0
    cdef socklen_t length = sizeof(error)
    if not link.joining:
        return 0 if link.socket >= 0 else -EAGAIN
    wait[0] = pollfd(link.socket, POLLOUT, 0)
    if poll(wait, 1, 0) <= 0:
        return -EAGAIN
    getsockopt(link.socket, SOL_SOCKET, SO_ERROR, &error, &length)
    if error or send(link.socket, link.token, SKIFF_TOKEN_LENGTH, MSG_NOSIGNAL) < 0:
        return cannot_join(error or errno)
    tune(link.socket)
    return 0


cdef ssize_t outcome(ssize_t count) noexcept nogil:
    if count >= 0:
        return count
    if errno == EAGAIN:
        return 0
    return host.fail(errno if errno == EFAULT else ECONNRESET, "%s", strerror(errno))


cdef inline msghdr message_of(const iovec* pieces, int count) noexcept nogil:
    cdef msghdr message
    memset(&message, 0, sizeof(message))
    message.msg_iov, message.msg_iovlen = <iovec*>pieces, count
    return message


cdef ssize_t send_copy(Link* link, const iovec* pieces, int count, int flags) noexcept nogil:
    if count == 1:
        return outcome(send(link.socket, pieces.iov_base, pieces.iov_len, flags | MSG_NOSIGNAL))
    cdef msghdr message = message_of(pieces, count)
    return outcome(sendmsg(link.socket, &message, flags | MSG_NOSIGNAL))


cdef ssize_t tcp_send(void* handle, const iovec* pieces, int count, unsigned flags) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.lender.held == 0:
        if not (flags & SKIFF_SEND_STABLE and lender_open(&link.lender, host)):
            return send_copy(link, pieces, count, 0)
        if count > 1:
            return send_copy(link, pieces, count - 1, MSG_MORE)
    cdef ssize_t sent = lender_send(&link.lender, link.socket, pieces)
    return outcome(sent) if sent != 0 else send_copy(link, pieces, count, 0)


cdef ssize_t tcp_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef int descriptor = (<Link*>handle).socket
    cdef msghdr message
    cdef ssize_t received
    if count == 1:
        received = recv(descriptor, pieces.iov_base, pieces.iov_len, 0)
    else:
        message = message_of(pieces, count)
        received = recvmsg(descriptor, &message, 0)
    return outcome(received) if received != 0 else host.fail(ECONNRESET, "the stream has ended")


cdef int tcp_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    wait.fd = (<Link*>handle).socket
    wait.events = ((POLLIN if wake & SKIFF_WAKE_INPUT else 0)
                   | (POLLOUT if wake & SKIFF_WAKE_ROOM else 0))
    return 0


cdef void tcp_close(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    lender_close(&link.lender, host)
    host.drop(link.socket)
    free(link)


cdef public const skiff_transport* skiff_transport_open(const skiff_host* engine,
                                                        const char* name) noexcept nogil:
    global host
    host = engine
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(table)
    table.traits = SKIFF_LINK_BORROWS
    table.frames_name = "stream"
    table.probe, table.offer, table.connect = tcp_probe, tcp_offer, tcp_connect
    table.establish, table.adopt = tcp_establish, tcp_adopt
    table.send, table.recv, table.arm, table.close = tcp_send, tcp_recv, tcp_arm, tcp_close
    return &table
