"""A large allgather, in place, by Bruck's algorithm with reads."""
from libc.stdint cimport uint32_t, uint64_t

from pyx.group.collectives.steps cimport (
    Block, rank_after, rank_before, step_expect_ack, step_read, step_register, step_signal,
    step_wait_signal,
)


cdef void large_allgather(Collective* coll) noexcept nogil:
    """Each rank holds consecutive parts, from its own on, and reads as many more in each round."""
    cdef uint32_t size = coll.group.size, held = 1, source, count
    cdef uint64_t part = coll.call.length // size
    while held < size:
        source, count = rank_after(coll, held), min(held, size - held)
        step_register(coll, source)
        step_signal(coll, rank_before(coll, held))
        step_wait_signal(coll, source)
        step_read(coll, source, Block(source * part, min(count, size - source) * part))
        if source + count > size:
            step_read(coll, source, Block(0, (source + count - size) * part))
        step_signal(coll, source)
        step_expect_ack(coll, rank_before(coll, held))
        held *= 2
