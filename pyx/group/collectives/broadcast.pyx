"""A large broadcast, by reads along a binomial tree or a pipeline."""
from libc.stdint cimport uint32_t, uint64_t

from pyx.group.collectives.steps cimport (
    Block, rank_after, rank_before, step_expect_ack, step_pull, step_read, step_signal,
    step_wait_signal,
)

cdef enum:
    PIPELINE_SEGMENT = 1 << 20


cdef void broadcast_binomial(Collective* coll, Block whole, uint32_t relative_rank) noexcept nogil:
    cdef uint32_t size = coll.group.size, distance = 1
    while distance < size and not relative_rank & distance:
        distance *= 2
    if relative_rank:
        step_pull(coll, rank_before(coll, distance), whole)
    while distance > 1:
        distance //= 2
        if relative_rank + distance < size:  # one at a time, so the larger subtree starts sooner
            step_signal(coll, rank_after(coll, distance))
            step_wait_signal(coll, rank_after(coll, distance))


cdef void broadcast_pipeline(Collective* coll, Block whole, uint32_t relative_rank) noexcept nogil:
    cdef bint is_last = relative_rank == coll.group.size - 1
    cdef uint64_t start = 0
    while start < whole.length:
        if relative_rank:
            step_wait_signal(coll, rank_before(coll, 1))
            step_read(coll, rank_before(coll, 1),
                      Block(start, min(whole.length - start, <uint64_t>PIPELINE_SEGMENT)))
        if not is_last:
            step_signal(coll, rank_after(coll, 1))
        start += PIPELINE_SEGMENT
    if relative_rank:
        step_signal(coll, rank_before(coll, 1))
    if not is_last:
        step_expect_ack(coll, rank_after(coll, 1))


cdef void large_broadcast(Collective* coll) noexcept nogil:
    cdef Block whole = Block(0, coll.call.length)
    if coll.group.size > 2 and whole.length // coll.group.size >= PIPELINE_SEGMENT:
        broadcast_pipeline(coll, whole, rank_before(coll, coll.call.root))
    else:
        broadcast_binomial(coll, whole, rank_before(coll, coll.call.root))
