"""Carries out orders on the vendor's library, without ever waiting for the card's program."""
from libc.errno cimport EINVAL, ENOENT, ENOMEM
from libc.stdint cimport int64_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from posix.fcntl cimport F_GETFL, F_SETFD, F_SETFL, FD_CLOEXEC, O_NONBLOCK, fcntl

from forwarder.scif.abi cimport SCIF_FENCE_INIT_SELF, scif_pollepd, scif_portID
from forwarder.scif.gateway.vendor cimport Message, vendor
from forwarder.scif.request cimport (
    ACCEPT, BIND, CLOSE, CONNECT, DRAIN, EXCHANGE, LISTEN, MARK, NODES, OPEN, PIECE, RECV, SEND,
    SIGNAL, UNREGISTER, WAIT, pack_address,
)
from pyx.includes.linux cimport (
    POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)

cdef enum:
    LINGER_MILLISECONDS = 1

# An accepted endpoint, until the client's new connection comes for it.
cdef struct Parked:
    Parked* next
    uint64_t ticket
    int epd

cdef pthread_mutex_t parking
cdef Parked* parked
cdef uint64_t tickets


cdef int unpark(uint64_t ticket) noexcept nogil:
    cdef Parked** link = &parked
    cdef int epd = -ENOENT
    pthread_mutex_lock(&parking)
    while link[0] != NULL and link[0].ticket != ticket:
        link = &link[0].next
    cdef Parked* found = link[0]
    if found != NULL:
        link[0], epd = found.next, found.epd
    pthread_mutex_unlock(&parking)
    free(found)
    return epd


cdef void close_unclaimed(Session* session) noexcept nogil:
    cdef int epd = unpark(session.ticket)
    if epd >= 0:
        vendor().close(epd)


cdef int accept_and_park(Session* session, Order* order) noexcept nogil:
    global parked, tickets
    cdef scif_portID peer
    cdef Parked* place = <Parked*>malloc(sizeof(Parked))
    close_unclaimed(session)
    if place == NULL:
        return -ENOMEM
    cdef int result = outcome(vendor().accept(session.epd, &peer, &place.epd, 0))
    if result < 0:
        free(place)
        return result
    fcntl(place.epd, F_SETFD, FD_CLOEXEC)  # the worker starts compilers
    pthread_mutex_lock(&parking)
    tickets += 1
    session.ticket = place.ticket = tickets
    place.next, parked = parked, place
    pthread_mutex_unlock(&parking)
    order.values[0], order.values[1] = pack_address(peer.node, peer.port), session.ticket
    return 0


cdef int open_endpoint(Session* session, uint64_t ticket) noexcept nogil:
    if session.epd >= 0:
        return -EINVAL
    cdef int epd = unpark(ticket) if ticket else outcome(vendor().open())
    if epd < 0:
        return epd
    fcntl(epd, F_SETFL, fcntl(epd, F_GETFL) | O_NONBLOCK)  # only connect heeds it
    session.epd = epd
    return 0


cdef int close_endpoint(Session* session) noexcept nogil:
    cdef int epd = session.epd
    session.epd = -1
    close_unclaimed(session)
    return outcome(vendor().close(epd)) if epd >= 0 else 0


cdef int move_bytes(Session* session, const Order* order) noexcept nogil:
    """A card's queue holds 4 KiB, so a blocking call goes on here while the card keeps up."""
    cdef Message call = vendor().send if order.verb == SEND else vendor().recv
    cdef short awaited = POLLOUT if order.verb == SEND else POLLIN
    cdef scif_pollepd entry = scif_pollepd(session.epd, awaited, 0)
    cdef int done = 0, moved
    while True:
        moved = outcome(call(session.epd, session.stage + done, order.length - done, 0))
        done += max(moved, 0)
        if (moved <= 0 or done == <int>order.length or not order.flags
                or vendor().poll(&entry, 1, LINGER_MILLISECONDS) <= 0):
            return done or moved


cdef int fence(Session* session, Order* order) noexcept nogil:
    cdef int mark = order.flags, result = 0
    if order.verb != WAIT:
        result = outcome(vendor().fence_mark(
            session.epd, order.flags if order.verb == MARK else SCIF_FENCE_INIT_SELF, &mark))
        order.values[0] = mark
    if result == 0 and order.verb != MARK:
        result = outcome(vendor().fence_wait(session.epd, mark))
    return result


cdef int list_nodes(Session* session, Order* order) noexcept nogil:
    cdef uint16_t own = 0
    order.length = min(order.length, PIECE // sizeof(uint16_t))
    cdef int count = outcome(vendor().get_nodeIDs(<uint16_t*>session.stage, order.length, &own))
    order.values[0] = own
    return count


cdef int64_t call_vendor(Session* session, Order* order) noexcept nogil:
    cdef scif_portID target = scif_portID(node=order.remote >> 16, port=<uint16_t>order.remote)
    cdef int result
    if order.verb == SEND or order.verb == RECV:
        return move_bytes(session, order)
    if order.verb in (MARK, WAIT, DRAIN):
        return fence(session, order)
    if order.verb == SIGNAL:
        return outcome(vendor().fence_signal(session.epd, order.local, order.values[0],
                                             order.remote, order.values[1], order.flags))
    if order.verb == UNREGISTER:
        return outcome(vendor().unregister(session.epd, order.remote, order.length))
    if order.verb == BIND:
        return outcome(vendor().bind(session.epd, <uint16_t>order.local))
    if order.verb == LISTEN:
        result = outcome(vendor().listen(session.epd, order.flags))
        session.listening |= result == 0
        return result
    if order.verb == CONNECT:
        return outcome(vendor().connect(session.epd, &target))
    if order.verb == ACCEPT:
        return accept_and_park(session, order)
    if order.verb == NODES:
        return list_nodes(session, order)
    if order.verb == OPEN:
        return open_endpoint(session, order.values[0])
    if order.verb == CLOSE:
        return close_endpoint(session)
    return 0 if order.verb == EXCHANGE else -EINVAL
