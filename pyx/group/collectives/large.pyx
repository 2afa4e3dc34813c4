"""The algorithms for large collectives. They work in place."""
from libc.errno cimport EPROTO
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from pyx.base.errors cimport fail
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.group.collectives.doubling cimport closing_barrier
from pyx.group.collectives.schedule cimport (
    Schedule, is_paired, partner_at, partners_of, schedule_of,
)
from pyx.group.collectives.shm_channel cimport (
    shm_channel_read_back, shm_channel_recv, shm_channel_send,
)
from pyx.group.collectives.steps cimport (
    Block, rank_after, rank_before, step_expect_ack, step_pull, step_read, step_reduce,
    step_register, step_signal, step_wait_acks, step_wait_signal,
)
from pyx.group.core.types cimport MAX_EAGER, MAX_PARTNERS
from pyx.includes.group_api cimport SKIFF_ALLGATHER, SKIFF_BROADCAST


cdef enum:
    PIPELINE_SEGMENT = 1 << 20
    SEGMENT_PER_RANK = 64 << 10
    MIN_RING_BLOCK = 128 << 10  # below this, a ring's many steps cost more than pairing off does


cdef void large_allgather(Collective* coll) noexcept nogil:
    """Bruck's algorithm. Each rank holds consecutive parts, from its own on, and reads as many more
    in each round."""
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
    """For ranks on one host: recursive halving over shm channels, a segment at a time.

    A segment fits the cache, so the array is read from memory once and written once. A result goes
    back in the slot that brought the operand, whose cache lines the two cores hold already.
    """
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


cdef void large_allreduce(Collective* coll) noexcept nogil:
    """One rank computes each element, in a fixed order, and the others copy it."""
    cdef Block whole = Block(0, coll.call.length)
    if not coll.needs_windows:
        allreduce_shm(coll)
    elif schedule_of(coll.group.size).pairs and whole.length // coll.group.size >= MIN_RING_BLOCK:
        allreduce_ring(coll, whole)
    else:
        allreduce_halving(coll, whole)


cdef void run_large(Collective* coll) noexcept nogil:
    if coll.call.kind == SKIFF_ALLGATHER:
        large_allgather(coll)
    elif coll.call.kind == SKIFF_BROADCAST:
        large_broadcast(coll)
    else:
        large_allreduce(coll)
    step_wait_acks(coll)
    # A rank that has given up may have changed its array while others were still reading it.
    if coll.registered != NULL:
        closing_barrier(coll)
