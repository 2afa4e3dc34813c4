"""Blocking calls, on an endpoint whose calls another process carries out.

That process never waits for the peer on our behalf: we wait for the epd, and ask again. So a signal
ends a wait as it should, and a caller that dies leaves nothing blocked and takes no bytes with it.
"""
from libc.errno cimport EAGAIN, EFAULT, EINPROGRESS, EINTR, EISCONN, ETIMEDOUT, errno
from libc.stdint cimport int64_t, uint64_t
from posix.fcntl cimport F_GETFL, O_NONBLOCK, fcntl

from forwarder.scif.base.readiness cimport readiness_await
from forwarder.scif.base.syscall cimport accessible, restarts
from forwarder.scif.core.endpoint cimport CLOSED, RELAYED
from forwarder.scif.request cimport ACCEPT, CHAINED, CONNECT, HASTY, PIECE, RECV, SEND
from pyx.includes.atomic cimport atomic_get, atomic_set, atomic_swap
from pyx.includes.linux cimport POLLIN, POLLOUT, poll, pollfd

cdef enum:
    ASK_AGAIN_MILLISECONDS = 250  # by which a frozen gateway or peer is noticed
    SHORTEST_OFFER = 16 << 10


cdef int await_events(const Call* call, short events, bint may_restart) noexcept nogil:
    cdef pollfd entry = pollfd(call.epd, events, 0)
    cdef int result
    if call.endpoint.way == RELAYED:
        result = -errno if poll(&entry, 1, ASK_AGAIN_MILLISECONDS) < 0 else 0
    else:
        result = readiness_await(&call.endpoint.readiness, events, ASK_AGAIN_MILLISECONDS * 1e-3)
    if atomic_get(&call.endpoint.phase) == CLOSED:
        return -EINTR
    return 0 if result == -ETIMEDOUT or (may_restart and restarts(result)) else result


cdef int64_t try_once(const Call* call, Order* order) noexcept nogil:
    return call.attempt(call.endpoint, call.wire, order)


cdef int64_t persist(const Call* call, Order* order, int refusal, short events) noexcept nogil:
    cdef int64_t result = try_once(call, order)
    while result == refusal:
        result = await_events(call, events, True) or try_once(call, order)
    return result


cdef int64_t connect(const Call* call, Order* order) noexcept nogil:
    cdef Endpoint* endpoint = call.endpoint
    if endpoint.interrupted and endpoint.target != order.remote:
        return -EISCONN
    if order.traits & HASTY or fcntl(call.epd, F_GETFL) & O_NONBLOCK:
        endpoint.interrupted = False
        return try_once(call, order)
    if atomic_swap(&endpoint.dialling, True):
        return -EISCONN
    cdef int64_t result = persist(call, order, -EINPROGRESS, POLLOUT)
    endpoint.interrupted, endpoint.target = result == -EINTR, order.remote
    atomic_set(&endpoint.dialling, False)
    return result


cdef int64_t stream(const Call* call, const Order* order) noexcept nogil:
    cdef Order part
    cdef uint64_t done = 0, offer = PIECE
    cdef int64_t result = 0
    if not accessible(<void*>order.local, order.length, order.verb == RECV):
        return -EFAULT
    while result >= 0 and done < order.length:
        part = order[0]
        part.local, part.length = order.local + done, min(order.length - done, offer)
        part.traits |= CHAINED if done else 0
        result = try_once(call, &part)
        done += max(result, 0)
        if order.verb == SEND:  # what the queue does not take has travelled for nothing
            offer = min(max(2 * result, <int64_t>SHORTEST_OFFER), <int64_t>PIECE)
        if 0 <= result < <int64_t>part.length:
            if not order.flags:
                break
            result = await_events(call, POLLOUT if order.verb == SEND else POLLIN, done == 0)
    return <int64_t>done or result


cdef int64_t by_attempts(Call call, Order* order) noexcept nogil:
    if order.verb == SEND or order.verb == RECV:
        return stream(&call, order)
    if order.verb == CONNECT:
        return connect(&call, order)
    if order.verb == ACCEPT and order.flags:
        return persist(&call, order, -EAGAIN, POLLIN)
    return try_once(&call, order)
