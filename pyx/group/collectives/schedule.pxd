# The partners in recursive doubling and halving, which need a power of two. The first ranks pair
# off until there is one: the odd rank of a pair sends its data to the even one, and gets the result
# from it.
from libc.stdint cimport uint32_t

cdef struct Schedule:
    uint32_t pof2  # the largest power of two up to the size
    uint32_t pairs


cdef inline Schedule schedule_of(uint32_t size) noexcept nogil:
    cdef uint32_t pof2 = 1
    while 2 * pof2 <= size:
        pof2 *= 2
    return Schedule(pof2, size - pof2)


cdef inline uint32_t rounds_of(Schedule schedule) noexcept nogil:
    cdef uint32_t rounds = schedule.pairs > 0
    while schedule.pof2 > 1:
        schedule.pof2, rounds = schedule.pof2 // 2, rounds + 1
    return rounds


cdef inline bint is_paired(Schedule schedule, uint32_t rank) noexcept nogil:
    return rank < 2 * schedule.pairs


cdef inline uint32_t partner_at(Schedule schedule, uint32_t rank, uint32_t distance) noexcept nogil:
    cdef uint32_t virtual_rank = (rank // 2 if is_paired(schedule, rank)
                                  else rank - schedule.pairs) ^ distance
    return 2 * virtual_rank if virtual_rank < schedule.pairs else virtual_rank + schedule.pairs


cdef inline unsigned partners_of(Schedule schedule, uint32_t rank,
                                 uint32_t* partners) noexcept nogil:
    """Lists that rank's partners in all rounds, and returns their count."""
    cdef unsigned count = is_paired(schedule, rank)
    cdef uint32_t distance = schedule.pof2 if count and rank % 2 else 1
    partners[0] = rank ^ 1
    while distance < schedule.pof2:
        partners[count] = partner_at(schedule, rank, distance)
        count, distance = count + 1, 2 * distance
    return count
