"""Sends requests to the fork proxy or a gateway, and reads their responses.

The server never waits for the peer on our behalf: we wait for the epd, and ask again. So a signal
interrupts the wait, and a caller that dies leaves nothing blocked and consumes no message.
"""
from libc.errno cimport EAGAIN, EFAULT, EINPROGRESS, EINTR, EISCONN, ENXIO, EPERM, ETIMEDOUT, errno
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy
from posix.fcntl cimport F_GETFL, O_NONBLOCK, fcntl

from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_SYNC
from forwarder.scif.base.checks cimport before_last_line
from forwarder.scif.base.readiness cimport readiness_wait
from forwarder.scif.base.syscall cimport is_accessible, should_restart
from forwarder.scif.common.shadow cimport changes_recv, changes_send, shadow_find
from forwarder.scif.common.stream cimport read_response, stream_read, stream_write
from forwarder.scif.core.endpoint cimport CLOSED, PROXIED
from forwarder.scif.request cimport (
    ACCEPT, CONNECT, CONTINUED, NO_WAIT, PIECE_SIZE, PULL, PUSH, READ, RECV, SEND, VADDR, WRITE,
    has_payload, request_of, response_length,
)
from pyx.includes.atomic cimport atomic_get, atomic_set, atomic_swap
from pyx.includes.linux cimport POLLIN, POLLOUT, poll, pollfd

cdef enum:
    MAX_IN_FLIGHT = 8
    RETRY_MILLISECONDS = 250  # so that a frozen gateway or peer is noticed
    MIN_SEND_PIECE = 16 << 10

# The local memory of one piece of a transfer.
cdef struct Piece:
    char* memory
    char* twin  # NULL for a plain buffer
    uint64_t length


cdef void write_request(Stream* stream, const Request* req, const char* bytes) noexcept nogil:
    cdef Request sent = req[0]
    if sent.options & VADDR:
        sent.local = 0
    stream_write(stream, &sent, sizeof(sent))
    if has_payload(req) and bytes != NULL:
        stream_write(stream, bytes, req.length)


cdef int64_t rpc_call(Stream* stream, Request* req, Shadow* shadows) noexcept nogil:
    cdef char* bytes = <char*>req.local if req.options & VADDR else NULL
    write_request(stream, req, bytes)
    if req.options & PUSH:
        changes_send(stream, shadows, 0)
    cdef int64_t result = read_response(stream, req)
    if bytes != NULL:
        stream_read(stream, bytes, response_length(req, result))
    if req.options & PULL:
        changes_recv(stream, shadows, SCIF_PROT_WRITE)
    return result


cdef int next_piece(const Request* req, Shadow* shadows, uint64_t done,
                    Piece* piece) noexcept nogil:
    cdef uint64_t at = req.local + done, body = before_last_line(req)
    piece[0] = Piece(<char*><uintptr_t>at, NULL,
                     min((body if done < body else req.length) - done, <uint64_t>PIECE_SIZE))
    if req.options & VADDR:
        return 0
    cdef Shadow* shadow = shadow_find(shadows, at, 1)
    if shadow == NULL:
        return -ENXIO
    if not shadow.protection & (SCIF_PROT_READ if req.opcode == WRITE else SCIF_PROT_WRITE):
        return -EPERM
    at -= shadow.offset
    piece[0] = Piece(shadow.memory + at, shadow.twin + at, min(piece.length, shadow.length - at))
    return 0


cdef int check_range(Stream* stream, const Request* req, Shadow* shadows) noexcept nogil:
    """Finds the errors that can be known before the first piece has moved."""
    cdef Piece piece
    cdef Request probe = request_of(READ, SCIF_RMA_SYNC)
    cdef uint64_t done = 0
    cdef int pieces = 0, result = 0
    cdef char last
    while result == 0 and done < req.length:
        result = next_piece(req, shadows, done, &piece)
        done, pieces = done + piece.length, pieces + 1
    if result < 0 or pieces == 1:
        return result
    probe.options, probe.local, probe.length = VADDR, <uintptr_t>&last, 1
    probe.remote = req.remote + req.length - 1
    return -ENXIO if rpc_call(stream, &probe, NULL) == -ENXIO else 0


cdef void send_piece(Stream* stream, const Request* req, uint64_t done,
                     const Piece* piece) noexcept nogil:
    cdef Request part = req[0]
    part.local, part.remote, part.length = req.local + done, req.remote + done, piece.length
    part.options |= CONTINUED if done else 0
    if req.opcode == WRITE and piece.twin != NULL:  # this brings the shadow up to date too
        write_request(stream, &part, <char*>memcpy(piece.twin, piece.memory, piece.length))
    else:
        write_request(stream, &part, piece.memory)


cdef int finish_piece(Stream* stream, const Request* req, const Piece* piece) noexcept nogil:
    cdef Request part = req[0]
    cdef int result = read_response(stream, &part)
    if (result == 0 and req.opcode == READ
            and stream_read(stream, piece.twin or piece.memory, piece.length) and piece.twin):
        memcpy(piece.memory, piece.twin, piece.length)
    return result


cdef int rpc_transfer(Stream* stream, const Request* req, Shadow* shadows) noexcept nogil:
    cdef Piece pieces[MAX_IN_FLIGHT]
    cdef uint64_t done = 0, sent = 0, finished = 0
    cdef int result = check_range(stream, req, shadows), status
    while finished < sent or (result == 0 and done < req.length):
        if result == 0 and done < req.length and sent - finished < MAX_IN_FLIGHT:
            piece = &pieces[sent % MAX_IN_FLIGHT]
            next_piece(req, shadows, done, piece)
            send_piece(stream, req, done, piece)
            done, sent = done + piece.length, sent + 1
        else:
            status = finish_piece(stream, req, &pieces[finished % MAX_IN_FLIGHT])
            result, finished = result or status, finished + 1
    return result


# Blocking calls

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
