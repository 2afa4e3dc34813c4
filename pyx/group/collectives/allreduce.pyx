"""A large allreduce, in place, by fused writes and reads.

One rank computes each element, in a fixed order, and the others copy it.
"""
from libc.stdint cimport uint32_t, uint64_t

from pyx.fused.ops.builtin cimport type_size
from pyx.group.collectives.allreduce_shm cimport allreduce_shm
from pyx.group.collectives.schedule cimport Schedule, is_paired, partner_at, schedule_of
from pyx.group.collectives.steps cimport (
    Block, rank_after, rank_before, step_expect_ack, step_pull, step_read, step_reduce,
    step_register, step_signal, step_wait_signal,
)

cdef enum:
    MIN_RING_BLOCK = 128 << 10  # below this, a ring's many steps cost more than pairing off does


cdef Block part_of(const Collective* coll, Block whole, uint64_t index,
                   uint64_t parts) noexcept nogil:
    cdef uint64_t element = type_size(coll.call.type), count = whole.length // element
    cdef uint64_t base = count // parts, extra = count % parts
    return Block(whole.start + element * (index * base + min(index, extra)),
                 element * (base + (index < extra)))


cdef void halve_and_double(Collective* coll, Schedule schedule, uint32_t distance,
                           Block ours) noexcept nogil:
    if distance == schedule.pof2:
        return
    cdef uint32_t partner = partner_at(schedule, coll.group.rank, distance)
    cdef bint is_lower = coll.group.rank < partner
    cdef Block given = part_of(coll, ours, is_lower, 2)
    step_reduce(coll, partner, given)
    step_wait_signal(coll, partner)
    halve_and_double(coll, schedule, 2 * distance, part_of(coll, ours, not is_lower, 2))
    step_signal(coll, partner)
    step_pull(coll, partner, given)
    step_expect_ack(coll, partner)


cdef void allreduce_halving(Collective* coll, Block whole) noexcept nogil:
    cdef uint32_t rank = coll.group.rank
    cdef Schedule schedule = schedule_of(coll.group.size)
    if is_paired(schedule, rank) and rank % 2:
        step_reduce(coll, rank - 1, whole)
        step_pull(coll, rank - 1, whole)
        return
    if is_paired(schedule, rank):
        step_wait_signal(coll, rank + 1)
    halve_and_double(coll, schedule, 1, whole)
    if is_paired(schedule, rank):
        step_signal(coll, rank + 1)
        step_expect_ack(coll, rank + 1)


cdef void allreduce_ring(Collective* coll, Block whole) noexcept nogil:
    cdef uint32_t size = coll.group.size, step
    cdef uint32_t left = rank_before(coll, 1), right = rank_after(coll, 1)
    step_register(coll, left)
    for step in range(size - 1):
        step_reduce(coll, right, part_of(coll, whole, rank_before(coll, step), size))
        step_wait_signal(coll, left)
    for step in range(size - 1):
        step_signal(coll, right)
        step_wait_signal(coll, left)
        step_read(coll, left, part_of(coll, whole, rank_before(coll, step), size))
    step_signal(coll, left)
    step_expect_ack(coll, right)


cdef void large_allreduce(Collective* coll) noexcept nogil:
    cdef Block whole = Block(0, coll.call.length)
    if not coll.needs_windows:
        allreduce_shm(coll)
    elif schedule_of(coll.group.size).pairs and whole.length // coll.group.size >= MIN_RING_BLOCK:
        allreduce_ring(coll, whole)
    else:
        allreduce_halving(coll, whole)
