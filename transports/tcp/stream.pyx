"""Sends and receives on one TCP socket."""
from libc.errno cimport EAGAIN, ECONNRESET, EFAULT, EHOSTDOWN, ETIMEDOUT, errno
from libc.stdlib cimport free
from libc.string cimport memset, strerror

from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport (
    MSG_MORE, MSG_NOSIGNAL, POLLIN, POLLOUT, msghdr, recv, recvmsg, retried, send, sendmsg,
)
from pyx.includes.transport_api cimport (
    SKIFF_SEND_ALL_STABLE, SKIFF_SEND_STABLE, SKIFF_WAKE_INPUT, SKIFF_WAKE_ROOM,
)
from transports.common.host cimport engine
from transports.tcp.zerocopy cimport zerocopy_close, zerocopy_send


cdef ssize_t check_result(ssize_t count) noexcept nogil:
    if count >= 0:
        return count
    if likely(errno == EAGAIN):
        return 0
    if errno == ETIMEDOUT:
        return engine().fail(EHOSTDOWN, "one of its TCP streams timed out; check the firewall")
    return engine().fail(errno if errno == EFAULT else ECONNRESET, "%s", strerror(errno))


cdef inline msghdr message_of(const iovec* pieces, int count) noexcept nogil:
    cdef msghdr message
    memset(&message, 0, sizeof(message))
    message.msg_iov, message.msg_iovlen = <iovec*>pieces, count
    return message


cdef ssize_t send_copy(Stream* stream, const iovec* pieces, int count, int flags) noexcept nogil:
    flags |= MSG_NOSIGNAL
    if likely(count == 1):
        return check_result(retried(send(stream.socket, pieces.iov_base, pieces.iov_len, flags)))
    cdef msghdr message = message_of(pieces, count)
    return check_result(retried(sendmsg(stream.socket, &message, flags)))


cdef ssize_t stream_send(void* handle, const iovec* pieces, int count,
                         unsigned flags) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    if likely(stream.zerocopy.in_pipe == 0):
        if likely(not (flags & (SKIFF_SEND_STABLE | SKIFF_SEND_ALL_STABLE)
                       and stream.zerocopy.enabled)):
            return send_copy(stream, pieces, count, 0)
        if count > 1 and not flags & SKIFF_SEND_ALL_STABLE:
            return send_copy(stream, pieces, count - 1, MSG_MORE)
    cdef ssize_t sent = zerocopy_send(&stream.zerocopy, stream.socket, pieces, count)
    return check_result(sent) if sent != 0 else send_copy(stream, pieces, count, 0)


cdef ssize_t stream_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef int descriptor = (<Stream*>handle).socket
    cdef msghdr message
    cdef ssize_t received
    if likely(count == 1):
        received = retried(recv(descriptor, pieces.iov_base, pieces.iov_len, 0))
    else:
        message = message_of(pieces, count)
        received = retried(recvmsg(descriptor, &message, 0))
    if unlikely(received == 0):
        return engine().fail(ECONNRESET, "the stream has ended")
    return check_result(received)


cdef int stream_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    wait.fd = (<Stream*>handle).socket
    wait.events = ((POLLIN if wake & SKIFF_WAKE_INPUT else 0)
                   | (POLLOUT if wake & SKIFF_WAKE_ROOM else 0))
    return 0


cdef void stream_close(void* handle) noexcept nogil:
    zerocopy_close(&(<Stream*>handle).zerocopy)
    engine().drop((<Stream*>handle).socket)
    free(handle)
