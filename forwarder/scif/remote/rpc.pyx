"""Sends requests to the fork proxy or a gateway, and reads their responses."""
from libc.errno cimport ENXIO, EPERM
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy

from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_SYNC
from forwarder.scif.base.checks cimport before_last_line
from forwarder.scif.common.shadow cimport changes_recv, changes_send, shadow_find
from forwarder.scif.common.stream cimport read_response, stream_read, stream_write
from forwarder.scif.request cimport (
    CONTINUED, PIECE_SIZE, PULL, PUSH, READ, VADDR, WRITE, has_payload, request_of, response_length,
)

cdef enum:
    MAX_IN_FLIGHT = 8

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
    if ((result == 0 and req.opcode == READ
         and stream_read(stream, piece.twin or piece.memory, piece.length) and piece.twin != NULL)):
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
