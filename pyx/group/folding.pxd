# Pairwise exchanges need a power of two. So the first ranks pair off until there is one: the odd
# rank of such a pair hands its data to the even one, and gets the result from it.
from libc.stdint cimport uint32_t

cdef struct Fold:
    uint32_t players  # a power of two
    uint32_t pairs


cdef inline Fold fold_of(uint32_t size) noexcept nogil:
    cdef uint32_t players = 1
    while 2 * players <= size:
        players *= 2
    return Fold(players, size - players)


cdef inline uint32_t rounds_of(Fold fold) noexcept nogil:
    cdef uint32_t rounds = fold.pairs > 0
    while fold.players > 1:
        fold.players, rounds = fold.players // 2, rounds + 1
    return rounds


cdef inline bint is_paired(Fold fold, uint32_t rank) noexcept nogil:
    return rank < 2 * fold.pairs


cdef inline uint32_t opponent(Fold fold, uint32_t rank, uint32_t distance) noexcept nogil:
    cdef uint32_t player = (rank // 2 if is_paired(fold, rank) else rank - fold.pairs) ^ distance
    return 2 * player if player < fold.pairs else player + fold.pairs


cdef inline unsigned partners_of(Fold fold, uint32_t rank, uint32_t* partners) noexcept nogil:
    """Lists all with whom that rank exchanges, and returns how many they are."""
    cdef unsigned count = is_paired(fold, rank)
    cdef uint32_t distance = fold.players if count and rank % 2 else 1
    partners[0] = rank ^ 1
    while distance < fold.players:
        partners[count] = opponent(fold, rank, distance)
        count, distance = count + 1, 2 * distance
    return count
