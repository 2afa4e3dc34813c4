"""A large allreduce on one host: recursive halving over shm channels, a segment at a time.

A segment fits the cache, so the array is read from memory once and written once. A result goes back
in the slot that brought the operand, whose cache lines the two cores hold already.
"""
from libc.errno cimport EPROTO
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from pyx.base.errors cimport fail
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.group.collectives.schedule cimport (
    Schedule, is_paired, partner_at, partners_of, schedule_of,
)
from pyx.group.collectives.shm_channel cimport (
    shm_channel_read_back, shm_channel_recv, shm_channel_send,
)
from pyx.group.core.types cimport MAX_EAGER, MAX_PARTNERS

cdef enum:
    SEGMENT_PER_RANK = 64 << 10


cdef char* receive_and_reduce(Collective* coll, uint32_t rank, char* ours,
                              uint64_t length) noexcept nogil:
    cdef uint64_t received = 0, element = type_size(coll.call.type)
    cdef char* slot = shm_channel_recv(coll, rank, &received)
    if slot != NULL and received != length:
        coll.result = fail(EPROTO, "it broke the protocol")
    elif slot != NULL:
        fused_apply(coll.call.op, coll.call.type, ours, element, slot, length // element, NULL)
    return slot


cdef void respond(Collective* coll, uint32_t rank, char* slot, const char* result,
                  uint64_t length) noexcept nogil:
    if coll.result == 0:
        memcpy(slot, result, length)
    shm_channel_send(coll, rank, NULL, 0)


cdef void wait_ack(Collective* coll, uint32_t rank) noexcept nogil:
    cdef uint64_t length
    shm_channel_recv(coll, rank, &length)


cdef void halve_segment(Collective* coll, Schedule schedule, uint32_t distance, char* data,
                        uint64_t length) noexcept nogil:
    if distance == schedule.pof2:
        return
    cdef uint32_t partner = partner_at(schedule, coll.group.rank, distance)
    cdef uint64_t element = type_size(coll.call.type), middle = length // (2 * element) * element
    cdef bint is_lower = coll.group.rank < partner
    cdef char* kept = data if is_lower else data + middle
    cdef char* given = data + middle if is_lower else data
    cdef uint64_t kept_length = middle if is_lower else length - middle
    shm_channel_send(coll, partner, given, length - kept_length)
    slot = receive_and_reduce(coll, partner, kept, kept_length)
    halve_segment(coll, schedule, 2 * distance, kept, kept_length)
    respond(coll, partner, slot, kept, kept_length)
    wait_ack(coll, partner)
    shm_channel_read_back(coll, partner, 1, given, length - kept_length)


cdef void reduce_segment(Collective* coll, Schedule schedule, char* data,
                         uint64_t length) noexcept nogil:
    cdef uint32_t rank = coll.group.rank
    if not is_paired(schedule, rank):
        halve_segment(coll, schedule, 1, data, length)
    elif rank % 2:
        shm_channel_send(coll, rank - 1, data, length)
        wait_ack(coll, rank - 1)
        shm_channel_read_back(coll, rank - 1, 0, data, length)
    else:
        slot = receive_and_reduce(coll, rank + 1, data, length)
        halve_segment(coll, schedule, 1, data, length)
        respond(coll, rank + 1, slot, data, length)


cdef void allreduce_shm(Collective* coll) noexcept nogil:
    cdef Schedule schedule = schedule_of(coll.group.size)
    cdef uint64_t start = 0, segment = min(<uint64_t>SEGMENT_PER_RANK * schedule.pof2,
                                           <uint64_t>MAX_EAGER)
    cdef uint32_t partners[MAX_PARTNERS]
    cdef unsigned at, count = partners_of(schedule, coll.group.rank, partners)
    while start < coll.call.length and coll.result == 0:
        reduce_segment(coll, schedule, <char*>coll.call.data + start,
                       min(segment, coll.call.length - start))
        start += segment
    # Nobody may leave while its last response is being read.
    for at in range(count):
        shm_channel_send(coll, partners[at], NULL, 0)
    for at in range(count):
        wait_ack(coll, partners[at])
