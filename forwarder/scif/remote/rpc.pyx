"""Sends orders to another process with their bytes, and takes its replies."""
from libc.errno cimport ENXIO, EPERM
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_SYNC
from forwarder.scif.base.checks cimport before_last_line
from forwarder.scif.common.shadow cimport changes_give, changes_take, shadow_around
from forwarder.scif.common.stream cimport wire_get, wire_get_reply, wire_put
from forwarder.scif.request cimport (
    CHAINED, PIECE, PLAIN, PULLS, PUSHES, READ, WRITE, brings_bytes, bytes_in_reply, order_of,
)

cdef enum:
    PIECES_UNDER_WAY = 8

# Where a piece of a transfer lies here.
cdef struct Piece:
    char* memory
    char* twin  # NULL for plain memory
    uint64_t length


cdef void put_order(Wire* wire, const Order* order, const char* bytes) noexcept nogil:
    cdef Order sent = order[0]
    if sent.traits & PLAIN:
        sent.local = 0
    wire_put(wire, &sent, sizeof(sent))
    if brings_bytes(order) and bytes != NULL:
        wire_put(wire, bytes, order.length)


cdef int64_t errand_ask(Wire* wire, Order* order, Shadow* shadows) noexcept nogil:
    cdef char* bytes = <char*>order.local if order.traits & PLAIN else NULL
    put_order(wire, order, bytes)
    if order.traits & PUSHES:
        changes_give(wire, shadows, 0)
    cdef int64_t result = wire_get_reply(wire, order)
    if bytes != NULL:
        wire_get(wire, bytes, bytes_in_reply(order, result))
    if order.traits & PULLS:
        changes_take(wire, shadows, SCIF_PROT_WRITE)
    return result


cdef int cut(const Order* order, Shadow* shadows, uint64_t done, Piece* piece) noexcept nogil:
    cdef uint64_t at = order.local + done, body = before_last_line(order)
    piece[0] = Piece(<char*><uintptr_t>at, NULL,
                     min((body if done < body else order.length) - done, <uint64_t>PIECE))
    if order.traits & PLAIN:
        return 0
    cdef Shadow* shadow = shadow_around(shadows, at, 1)
    if shadow == NULL:
        return -ENXIO
    if not shadow.protection & (SCIF_PROT_READ if order.verb == WRITE else SCIF_PROT_WRITE):
        return -EPERM
    at -= shadow.offset
    piece[0] = Piece(shadow.memory + at, shadow.twin + at, min(piece.length, shadow.length - at))
    return 0


cdef int foresee_refusal(Wire* wire, const Order* order, Shadow* shadows) noexcept nogil:
    """What can be known before the first piece has landed."""
    cdef Piece piece
    cdef Order probe = order_of(READ, SCIF_RMA_SYNC)
    cdef uint64_t done = 0
    cdef int pieces = 0, result = 0
    cdef char last
    while result == 0 and done < order.length:
        result = cut(order, shadows, done, &piece)
        done, pieces = done + piece.length, pieces + 1
    if result < 0 or pieces == 1:
        return result
    probe.traits, probe.local, probe.length = PLAIN, <uintptr_t>&last, 1
    probe.remote = order.remote + order.length - 1
    return -ENXIO if errand_ask(wire, &probe, NULL) == -ENXIO else 0


cdef void send_piece(Wire* wire, const Order* order, uint64_t done,
                     const Piece* piece) noexcept nogil:
    cdef Order part = order[0]
    part.local, part.remote, part.length = order.local + done, order.remote + done, piece.length
    part.traits |= CHAINED if done else 0
    if order.verb == WRITE and piece.twin != NULL:  # this brings the shadow up to date too
        put_order(wire, &part, <char*>memcpy(piece.twin, piece.memory, piece.length))
    else:
        put_order(wire, &part, piece.memory)


cdef int finish_piece(Wire* wire, const Order* order, const Piece* piece) noexcept nogil:
    cdef Order part = order[0]
    cdef int result = wire_get_reply(wire, &part)
    if (result == 0 and order.verb == READ
            and wire_get(wire, piece.twin or piece.memory, piece.length) and piece.twin != NULL):
        memcpy(piece.memory, piece.twin, piece.length)
    return result


cdef int errand_transfer(Wire* wire, const Order* order, Shadow* shadows) noexcept nogil:
    cdef Piece pieces[PIECES_UNDER_WAY]
    cdef uint64_t done = 0, sent = 0, finished = 0
    cdef int result = foresee_refusal(wire, order, shadows), outcome
    while finished < sent or (result == 0 and done < order.length):
        if result == 0 and done < order.length and sent - finished < PIECES_UNDER_WAY:
            piece = &pieces[sent % PIECES_UNDER_WAY]
            cut(order, shadows, done, piece)
            send_piece(wire, order, done, piece)
            done, sent = done + piece.length, sent + 1
        else:
            outcome = finish_piece(wire, order, &pieces[finished % PIECES_UNDER_WAY])
            result, finished = result or outcome, finished + 1
    return result
