"""Runs requests on the vendor's library, without ever waiting for the card's program."""
from libc.errno cimport EINVAL, ENOENT, ENOMEM
from libc.stdint cimport uint16_t
from libc.stdlib cimport free, malloc
from posix.fcntl cimport FD_CLOEXEC, F_GETFL, F_SETFD, F_SETFL, O_NONBLOCK, fcntl

from forwarder.scif.abi cimport SCIF_FENCE_INIT_SELF, scif_pollepd, scif_portID
from forwarder.scif.gateway.vendor cimport Message, vendor
from forwarder.scif.request cimport (
    ACCEPT, BIND, CLOSE, CONNECT, DRAIN, EXCHANGE, LISTEN, MARK, NODES, OPEN, RECV, SEND, SIGNAL,
    UNREGISTER, WAIT, pack_address,
)
from pyx.includes.linux cimport (
    POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)

cdef enum:
    LINGER_MILLISECONDS = 1

# An accepted endpoint, until the client opens a new connection for it with its ticket.
cdef struct Accepted:
    Accepted* next
    uint64_t ticket
    int epd

cdef pthread_mutex_t accepted_lock
cdef Accepted* unclaimed
cdef uint64_t last_ticket


cdef int claim_accepted(uint64_t ticket) noexcept nogil:
    cdef Accepted** entry = &unclaimed
    cdef int epd = -ENOENT
    pthread_mutex_lock(&accepted_lock)
    while entry[0] != NULL and entry[0].ticket != ticket:
        entry = &entry[0].next
    cdef Accepted* found = entry[0]
    if found != NULL:
        entry[0], epd = found.next, found.epd
    pthread_mutex_unlock(&accepted_lock)
    free(found)
    return epd


cdef void close_unclaimed(Session* session) noexcept nogil:
    cdef int epd = claim_accepted(session.ticket)
    if epd >= 0:
        vendor().close(epd)


cdef int accept_with_ticket(Session* session, Request* req) noexcept nogil:
    global unclaimed, last_ticket
    cdef scif_portID peer
    cdef Accepted* accepted = <Accepted*>malloc(sizeof(Accepted))
    close_unclaimed(session)
    if accepted == NULL:
        return -ENOMEM
    cdef int result = or_errno(vendor().accept(session.epd, &peer, &accepted.epd, 0))
    if result < 0:
        free(accepted)
        return result
    fcntl(accepted.epd, F_SETFD, FD_CLOEXEC)  # the worker starts compilers
    pthread_mutex_lock(&accepted_lock)
    last_ticket += 1
    session.ticket = accepted.ticket = last_ticket
    accepted.next, unclaimed = unclaimed, accepted
    pthread_mutex_unlock(&accepted_lock)
    req.values[0], req.values[1] = pack_address(peer.node, peer.port), session.ticket
    return 0


cdef int open_endpoint(Session* session, uint64_t ticket) noexcept nogil:
    if session.epd >= 0:
        return -EINVAL
    cdef int epd = claim_accepted(ticket) if ticket else or_errno(vendor().open())
    if epd < 0:
        return epd
    fcntl(epd, F_SETFL, fcntl(epd, F_GETFL) | O_NONBLOCK)  # it affects only connect
    session.epd = epd
    return 0


cdef int close_endpoint(Session* session) noexcept nogil:
    cdef int epd = session.epd
    session.epd = -1
    close_unclaimed(session)
    return or_errno(vendor().close(epd)) if epd >= 0 else 0


cdef int send_or_recv(Session* session, const Request* req) noexcept nogil:
    """A card's queue holds 4 KiB, so a blocking call goes on here while the card keeps up."""
    cdef Message call = vendor().send if req.opcode == SEND else vendor().recv
    cdef short awaited = POLLOUT if req.opcode == SEND else POLLIN
    cdef scif_pollepd entry = scif_pollepd(session.epd, awaited, 0)
    cdef int done = 0, moved
    while True:
        moved = or_errno(call(session.epd, session.buffer + done, req.length - done, 0))
        done += max(moved, 0)
        if (moved <= 0 or done == <int>req.length or not req.flags
                or vendor().poll(&entry, 1, LINGER_MILLISECONDS) <= 0):
            return done or moved


cdef int fence(Session* session, Request* req) noexcept nogil:
    cdef int mark = req.flags, result = 0
    if req.opcode != WAIT:
        result = or_errno(vendor().fence_mark(session.epd, req.flags if req.opcode == MARK
                                              else SCIF_FENCE_INIT_SELF, &mark))
        req.values[0] = mark
    if result == 0 and req.opcode != MARK:
        result = or_errno(vendor().fence_wait(session.epd, mark))
    return result


cdef int list_nodes(Session* session, Request* req) noexcept nogil:
    cdef uint16_t own = 0
    req.length = min(req.length, PIECE_SIZE // sizeof(uint16_t))
    cdef int count = or_errno(vendor().get_nodeIDs(<uint16_t*>session.buffer, req.length, &own))
    req.values[0] = own
    return count


cdef int64_t call_vendor(Session* session, Request* req) noexcept nogil:
    cdef scif_portID target = scif_portID(node=req.remote >> 16, port=<uint16_t>req.remote)
    cdef int result
    if req.opcode == SEND or req.opcode == RECV:
        return send_or_recv(session, req)
    if req.opcode in (MARK, WAIT, DRAIN):
        return fence(session, req)
    if req.opcode == SIGNAL:
        return or_errno(vendor().fence_signal(session.epd, req.local, req.values[0], req.remote,
                                              req.values[1], req.flags))
    if req.opcode == UNREGISTER:
        return or_errno(vendor().unregister(session.epd, req.remote, req.length))
    if req.opcode == BIND:
        return or_errno(vendor().bind(session.epd, <uint16_t>req.local))
    if req.opcode == LISTEN:
        result = or_errno(vendor().listen(session.epd, req.flags))
        session.listening |= result == 0
        return result
    if req.opcode == CONNECT:
        return or_errno(vendor().connect(session.epd, &target))
    if req.opcode == ACCEPT:
        return accept_with_ticket(session, req)
    if req.opcode == NODES:
        return list_nodes(session, req)
    if req.opcode == OPEN:
        return open_endpoint(session, req.values[0])
    if req.opcode == CLOSE:
        return close_endpoint(session)
    return 0 if req.opcode == EXCHANGE else -EINVAL
