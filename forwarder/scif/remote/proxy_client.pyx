"""An epd that came from another process, which carries out our calls on it.

Each call is one visit to that process's keeper. It shows the epd itself, which is all the proof
that a driver would want.
"""
from libc.errno cimport ECONNREFUSED, ECONNRESET, EFAULT, EMFILE, ENODEV, EOPNOTSUPP
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from posix.fcntl cimport F_SETFD, fcntl
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.base.agent cimport keeper_dial
from forwarder.scif.base.checks cimport check_register, check_transfer
from forwarder.scif.common.stream cimport (
    Wire, wire_get, wire_get_file, wire_get_reply, wire_init, wire_put, wire_put_file,
)
from forwarder.scif.core.endpoint cimport Claim
from forwarder.scif.core.table cimport table_close
from forwarder.scif.memory.page_export cimport pages_send
from forwarder.scif.memory.pages cimport Pages, pages_of, pages_unpin
from forwarder.scif.remote.blocking cimport Call, by_attempts
from forwarder.scif.remote.rpc cimport errand_ask, errand_transfer
from forwarder.scif.request cimport (
    ACCEPT, LOCATE, OPEN, PLAIN, POLL, READ, REGISTER, UNREGISTER, WRITE, order_of, ranges_overlap,
)
from pyx.includes.linux cimport POLLHUP, SHUT_WR, pthread_mutex_lock, pthread_mutex_unlock, shutdown


cdef int arrive(Wire* wire, const Endpoint* endpoint, int epd) noexcept nogil:
    cdef Order introduction = order_of(OPEN, 0)
    cdef int socket = keeper_dial(endpoint.owner)
    if socket < 0:
        return -ECONNRESET if socket == -ECONNREFUSED else socket
    wire_init(wire, NULL, socket)
    wire_put_file(wire, &introduction, sizeof(introduction), epd)
    return 0


cdef void leave(Wire* wire) noexcept nogil:
    """Waits until the owner has closed the epd that we showed it."""
    cdef char nothing
    shutdown(wire.socket, SHUT_WR)
    wire_get(wire, &nothing, 1)
    close(wire.socket)


cdef void unpin_range(Endpoint* endpoint, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Claim** link = &endpoint.claims
    pthread_mutex_lock(&endpoint.registering)
    while link[0] != NULL:
        claim = link[0]
        if ranges_overlap(offset, length, claim.offset, claim.length):
            link[0] = claim.next
            pages_unpin(claim.pages)
            free(claim)
        else:
            link = &claim.next
    pthread_mutex_unlock(&endpoint.registering)


cdef int64_t register_pages(Wire* wire, Endpoint* endpoint, Order* order) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int64_t result = check_register(order) or pages_of(order, &pages)
    if result < 0:
        return result
    wire_put(wire, order, sizeof(Order))
    pages_send(wire, pages, 0, order.length, 0, order.op & SCIF_PROT_WRITE)
    result = wire_get_reply(wire, order)
    if result < 0:
        pages_unpin(pages)
        return -EFAULT if result == -EOPNOTSUPP else result
    unpin_range(endpoint, result, order.length)  # of a window that another process closed
    cdef Claim* claim = <Claim*>malloc(sizeof(Claim))
    if claim != NULL:  # or else the pages stay shared for good
        pthread_mutex_lock(&endpoint.registering)
        claim[0] = Claim(endpoint.claims, result, order.length, pages)
        endpoint.claims = claim
        pthread_mutex_unlock(&endpoint.registering)
    return result


cdef int64_t accept_there(Wire* wire, Order* order) noexcept nogil:
    cdef char nothing
    cdef int accepted
    cdef int64_t result = errand_ask(wire, order, NULL)
    if result < 0:
        return result
    if not wire_get_file(wire, &nothing, 1, &accepted) or accepted < 0:
        return -EMFILE
    fcntl(accepted, F_SETFD, 0)
    order.values[1] = accepted
    return 0


cdef int transfer_plain(Wire* wire, const Order* order) noexcept nogil:
    cdef Order state = order_of(LOCATE, 0)
    cdef int result = check_transfer(order)
    if result == 0:
        return errand_transfer(wire, order, NULL)
    cdef int earlier = errand_ask(wire, &state, NULL)  # the state is checked first
    return earlier if earlier < 0 and earlier != -EOPNOTSUPP else result


cdef int64_t attempt(Endpoint* endpoint, Wire* wire, Order* order) noexcept nogil:
    cdef int64_t result
    if order.verb == REGISTER:
        result = register_pages(wire, endpoint, order)
    elif order.verb == ACCEPT:
        result = accept_there(wire, order)
    elif order.verb in (READ, WRITE) and order.traits & PLAIN:
        result = transfer_plain(wire, order)
    else:
        result = errand_ask(wire, order, NULL)
    return -ECONNRESET if wire.broken else result


cdef int64_t relayed_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil:
    cdef Wire wire
    cdef int64_t result = arrive(&wire, endpoint, epd)
    if result == 0:
        result = by_attempts(Call(endpoint, epd, &wire, attempt), order)
        leave(&wire)
    if order.verb == UNREGISTER and result in (0, -ENODEV):
        unpin_range(endpoint, order.remote, order.length)
    return POLLHUP if order.verb == POLL and result == -ECONNRESET else result


cdef void relayed_close(Endpoint* endpoint, int epd) noexcept nogil:
    # The owner's duplicate is then the last, and its close does the rest before we return.
    cdef Wire wire
    cdef bint arrived = arrive(&wire, endpoint, epd) == 0
    table_close(endpoint, epd)
    if arrived:
        leave(&wire)


cdef void relayed_end(Endpoint* endpoint) noexcept nogil:
    unpin_range(endpoint, 0, <uint64_t>-1)
