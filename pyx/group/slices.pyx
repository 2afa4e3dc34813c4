"""A large allreduce on one host: recursive halving by letters, a cache-sized slice at a time.

The array is then read from memory once and written once. A result goes back in the letter that
brought the operand, whose cache lines the two cores hold already.
"""
from libc.errno cimport EPROTO
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from pyx.base.errors cimport fail
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.group.folding cimport Fold, fold_of, is_paired, opponent, partners_of
from pyx.group.letters cimport letter_await, letter_post, letter_reread
from pyx.group.model cimport MAX_CARRIED, MAX_PARTNERS

cdef enum:
    SHARE = 64 << 10  # of a slice, for each rank


cdef char* add_theirs(Run* run, uint32_t rank, char* ours, uint64_t length) noexcept nogil:
    cdef uint64_t given = 0, element = type_size(run.call.type)
    cdef char* letter = letter_await(run, rank, &given)
    if letter != NULL and given != length:
        run.result = fail(EPROTO, "it broke the protocol")
    elif letter != NULL:
        fused_apply(run.call.op, run.call.type, ours, element, letter, length // element, NULL)
    return letter


cdef void answer(Run* run, uint32_t rank, char* letter, const char* result,
                 uint64_t length) noexcept nogil:
    if run.result == 0:
        memcpy(letter, result, length)
    letter_post(run, rank, NULL, 0)


cdef void await_nod(Run* run, uint32_t rank) noexcept nogil:
    cdef uint64_t length
    letter_await(run, rank, &length)


cdef void halve_slice(Run* run, Fold fold, uint32_t distance, char* data,
                      uint64_t length) noexcept nogil:
    if distance == fold.players:
        return
    cdef uint32_t other = opponent(fold, run.patience.group.rank, distance)
    cdef uint64_t element = type_size(run.call.type), middle = length // (2 * element) * element
    cdef bint is_lower = run.patience.group.rank < other
    cdef char* kept = data if is_lower else data + middle
    cdef char* given = data + middle if is_lower else data
    cdef uint64_t kept_length = middle if is_lower else length - middle
    letter_post(run, other, given, length - kept_length)
    letter = add_theirs(run, other, kept, kept_length)
    halve_slice(run, fold, 2 * distance, kept, kept_length)
    answer(run, other, letter, kept, kept_length)
    await_nod(run, other)
    letter_reread(run, other, 1, given, length - kept_length)


cdef void reduce_slice(Run* run, Fold fold, char* data, uint64_t length) noexcept nogil:
    cdef uint32_t rank = run.patience.group.rank
    if not is_paired(fold, rank):
        halve_slice(run, fold, 1, data, length)
    elif rank % 2:
        letter_post(run, rank - 1, data, length)
        await_nod(run, rank - 1)
        letter_reread(run, rank - 1, 0, data, length)
    else:
        letter = add_theirs(run, rank + 1, data, length)
        halve_slice(run, fold, 1, data, length)
        answer(run, rank + 1, letter, data, length)


cdef void reduce_in_slices(Run* run) noexcept nogil:
    cdef Fold fold = fold_of(run.patience.group.size)
    cdef uint64_t start = 0, step = min(<uint64_t>SHARE * fold.players, <uint64_t>MAX_CARRIED)
    cdef uint32_t partners[MAX_PARTNERS]
    cdef unsigned at, count = partners_of(fold, run.patience.group.rank, partners)
    while start < run.call.length and run.result == 0:
        reduce_slice(run, fold, <char*>run.call.data + start, min(step, run.call.length - start))
        start += step
    # Nobody may leave while its last answer is being read.
    for at in range(count):
        letter_post(run, partners[at], NULL, 0)
    for at in range(count):
        await_nod(run, partners[at])
