"""The fork proxy's client: sends calls on an inherited epd to the process that opened it.

Each call is one connection to that process's agent. It passes the epd itself as its credential.
"""
from libc.errno cimport ECONNREFUSED, ECONNRESET, EFAULT, EMFILE, ENODEV, EOPNOTSUPP
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from posix.fcntl cimport F_SETFD, fcntl
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.base.agent cimport agent_connect
from forwarder.scif.base.checks cimport check_register, check_transfer
from forwarder.scif.common.stream cimport (
    Stream, read_response, stream_init, stream_read, stream_read_fd, stream_write, stream_write_fd,
)
from forwarder.scif.core.endpoint cimport Reservation
from forwarder.scif.core.table cimport table_close
from forwarder.scif.memory.page_export cimport pages_export
from forwarder.scif.memory.pages cimport Pages, pages_pin, pages_unpin
from forwarder.scif.remote.rpc cimport Call, blocking_call, rpc_call, rpc_transfer
from forwarder.scif.request cimport (
    ACCEPT, MMAP_KEY, OPEN, POLL, READ, REGISTER, UNREGISTER, VADDR, WRITE, ranges_overlap,
    request_of,
)
from pyx.includes.linux cimport POLLHUP, SHUT_WR, pthread_mutex_lock, pthread_mutex_unlock, shutdown


cdef int connect_to_owner(Stream* stream, const Endpoint* endpoint, int epd) noexcept nogil:
    cdef Request first = request_of(OPEN, 0)
    cdef int socket = agent_connect(endpoint.owner)
    if socket < 0:
        return -ECONNRESET if socket == -ECONNREFUSED else socket
    stream_init(stream, NULL, socket)
    stream_write_fd(stream, &first, sizeof(first), epd)
    return 0


cdef void disconnect(Stream* stream) noexcept nogil:
    """Waits until the owner has closed its duplicate of the epd."""
    cdef char byte
    shutdown(stream.socket, SHUT_WR)
    stream_read(stream, &byte, 1)
    close(stream.socket)


cdef void unpin_range(Endpoint* endpoint, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Reservation** entry = &endpoint.reservations
    pthread_mutex_lock(&endpoint.register_lock)
    while entry[0] != NULL:
        reservation = entry[0]
        if ranges_overlap(offset, length, reservation.offset, reservation.length):
            entry[0] = reservation.next
            pages_unpin(reservation.pages)
            free(reservation)
        else:
            entry = &reservation.next
    pthread_mutex_unlock(&endpoint.register_lock)


cdef int64_t register_pages(Stream* stream, Endpoint* endpoint, Request* req) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int64_t result = check_register(req) or pages_pin(req, &pages)
    if result < 0:
        return result
    stream_write(stream, req, sizeof(Request))
    pages_export(stream, pages, 0, req.length, 0, req.op & SCIF_PROT_WRITE)
    result = read_response(stream, req)
    if result < 0:
        pages_unpin(pages)
        return -EFAULT if result == -EOPNOTSUPP else result
    unpin_range(endpoint, result, req.length)  # of a window that another process closed
    cdef Reservation* reservation = <Reservation*>malloc(sizeof(Reservation))
    if reservation != NULL:  # or else the pages stay shared for good
        pthread_mutex_lock(&endpoint.register_lock)
        reservation[0] = Reservation(endpoint.reservations, result, req.length, pages)
        endpoint.reservations = reservation
        pthread_mutex_unlock(&endpoint.register_lock)
    return result


cdef int64_t accept_at_owner(Stream* stream, Request* req) noexcept nogil:
    cdef char byte
    cdef int accepted
    cdef int64_t result = rpc_call(stream, req, NULL)
    if result < 0:
        return result
    if not stream_read_fd(stream, &byte, 1, &accepted) or accepted < 0:
        return -EMFILE
    fcntl(accepted, F_SETFD, 0)
    req.values[1] = accepted
    return 0


cdef int transfer_vaddr(Stream* stream, const Request* req) noexcept nogil:
    cdef Request probe = request_of(MMAP_KEY, 0)
    cdef int result = check_transfer(req)
    if result == 0:
        return rpc_transfer(stream, req, NULL)
    cdef int earlier = rpc_call(stream, &probe, NULL)  # the state is checked first
    return earlier if earlier < 0 and earlier != -EOPNOTSUPP else result


cdef int64_t call_once(Endpoint* endpoint, Stream* stream, Request* req) noexcept nogil:
    cdef int64_t result
    if req.opcode == REGISTER:
        result = register_pages(stream, endpoint, req)
    elif req.opcode == ACCEPT:
        result = accept_at_owner(stream, req)
    elif req.opcode in (READ, WRITE) and req.options & VADDR:
        result = transfer_vaddr(stream, req)
    else:
        result = rpc_call(stream, req, NULL)
    return -ECONNRESET if stream.broken else result


cdef int64_t proxy_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil:
    cdef Stream stream
    cdef int64_t result = connect_to_owner(&stream, endpoint, epd)
    if result == 0:
        result = blocking_call(Call(endpoint, epd, &stream, call_once), req)
        disconnect(&stream)
    if req.opcode == UNREGISTER and result in (0, -ENODEV):
        unpin_range(endpoint, req.remote, req.length)
    return POLLHUP if req.opcode == POLL and result == -ECONNRESET else result


cdef void proxy_close_epd(Endpoint* endpoint, int epd) noexcept nogil:
    # The owner's duplicate is then the last, and its close does the rest before we return.
    cdef Stream stream
    cdef bint connected = connect_to_owner(&stream, endpoint, epd) == 0
    table_close(endpoint, epd)
    if connected:
        disconnect(&stream)


cdef void proxy_close(Endpoint* endpoint) noexcept nogil:
    unpin_range(endpoint, 0, <uint64_t>-1)
