"""Blocking calls through the fork proxy or a gateway.

The server never waits for the peer on our behalf: we wait for the epd, and ask again. So a signal
interrupts the wait, and a caller that dies leaves nothing blocked and consumes no message.
"""
from libc.errno cimport EAGAIN, EFAULT, EINPROGRESS, EINTR, EISCONN, ETIMEDOUT, errno
from libc.stdint cimport uint64_t
from posix.fcntl cimport F_GETFL, O_NONBLOCK, fcntl

from forwarder.scif.base.readiness cimport readiness_wait
from forwarder.scif.base.syscall cimport is_accessible, should_restart
from forwarder.scif.core.endpoint cimport CLOSED, PROXIED
from forwarder.scif.request cimport ACCEPT, CONNECT, CONTINUED, NO_WAIT, PIECE_SIZE, RECV, SEND
from pyx.includes.atomic cimport atomic_get, atomic_set, atomic_swap
from pyx.includes.linux cimport POLLIN, POLLOUT, poll, pollfd

cdef enum:
    RETRY_MILLISECONDS = 250  # so that a frozen gateway or peer is noticed
    MIN_SEND_PIECE = 16 << 10


cdef int wait_for_events(const Call* call, short events, bint may_restart) noexcept nogil:
    cdef pollfd entry = pollfd(call.epd, events, 0)
    cdef int result
    if call.endpoint.route == PROXIED:
        result = -errno if poll(&entry, 1, RETRY_MILLISECONDS) < 0 else 0
    else:
        result = readiness_wait(&call.endpoint.readiness, events, RETRY_MILLISECONDS * 1e-3)
    if atomic_get(&call.endpoint.state) == CLOSED:
        return -EINTR
    return 0 if result == -ETIMEDOUT or (may_restart and should_restart(result)) else result


cdef int64_t try_once(const Call* call, Request* req) noexcept nogil:
    return call.once(call.endpoint, call.stream, req)


cdef int64_t retry_while(const Call* call, Request* req, int not_yet, short events) noexcept nogil:
    cdef int64_t result = try_once(call, req)
    while result == not_yet:
        result = wait_for_events(call, events, True) or try_once(call, req)
    return result


cdef int64_t connect(const Call* call, Request* req) noexcept nogil:
    cdef Endpoint* endpoint = call.endpoint
    if endpoint.interrupted and endpoint.target != req.remote:
        return -EISCONN
    if req.options & NO_WAIT or fcntl(call.epd, F_GETFL) & O_NONBLOCK:
        endpoint.interrupted = False
        return try_once(call, req)
    if atomic_swap(&endpoint.connecting, True):
        return -EISCONN
    cdef int64_t result = retry_while(call, req, -EINPROGRESS, POLLOUT)
    endpoint.interrupted, endpoint.target = result == -EINTR, req.remote
    atomic_set(&endpoint.connecting, False)
    return result


cdef int64_t send_or_recv(const Call* call, const Request* req) noexcept nogil:
    cdef Request part
    cdef uint64_t done = 0, piece_size = PIECE_SIZE
    cdef int64_t result = 0
    if not is_accessible(<void*>req.local, req.length, req.opcode == RECV):
        return -EFAULT
    while result >= 0 and done < req.length:
        part = req[0]
        part.local, part.length = req.local + done, min(req.length - done, piece_size)
        part.options |= CONTINUED if done else 0
        result = try_once(call, &part)
        done += max(result, 0)
        if req.opcode == SEND:  # bytes that do not fit the queue must be sent again
            piece_size = min(max(2 * result, <int64_t>MIN_SEND_PIECE), <int64_t>PIECE_SIZE)
        if 0 <= result < <int64_t>part.length:
            if not req.flags:
                break
            result = wait_for_events(call, POLLOUT if req.opcode == SEND else POLLIN, done == 0)
    return <int64_t>done or result


cdef int64_t blocking_call(Call call, Request* req) noexcept nogil:
    if req.opcode == SEND or req.opcode == RECV:
        return send_or_recv(&call, req)
    if req.opcode == CONNECT:
        return connect(&call, req)
    if req.opcode == ACCEPT and req.flags:
        return retry_while(&call, req, -EAGAIN, POLLIN)
    return try_once(&call, req)
