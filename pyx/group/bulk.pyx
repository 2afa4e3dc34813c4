"""Large collectives, in place, by fused writes, reads and notifications.

One rank computes each element of a reduction, in a fixed order, and the others copy it.
"""
from libc.stdint cimport uint32_t, uint64_t

from pyx.fused.ops.builtin cimport type_size
from pyx.group.agreement cimport confirm
from pyx.group.folding cimport Fold, fold_of, is_paired, opponent
from pyx.group.slices cimport reduce_in_slices
from pyx.group.steps cimport (
    Stretch, add_to, await_receipts, expect_receipt, fetch, hear, meet, tell,
)
from pyx.includes.group_api cimport SKIFF_ALLGATHER, SKIFF_BROADCAST

cdef enum:
    MIN_RING_BLOCK = 128 << 10  # below this, a ring's many steps cost more than pairing off does
    CHAIN_PIECE = 1 << 20


cdef inline uint32_t ahead(const Run* run, uint32_t steps) noexcept nogil:
    return (run.patience.group.rank + steps) % run.patience.group.size


cdef inline uint32_t behind(const Run* run, uint32_t steps) noexcept nogil:
    return ahead(run, run.patience.group.size - steps)


cdef Stretch part_of(const Run* run, Stretch whole, uint64_t index, uint64_t parts) noexcept nogil:
    cdef uint64_t element = type_size(run.call.type), count = whole.length // element
    cdef uint64_t least = count // parts, longer = count % parts
    return Stretch(whole.start + element * (index * least + min(index, longer)),
                   element * (least + (index < longer)))


cdef void take(Run* run, uint32_t rank, Stretch stretch) noexcept nogil:
    hear(run, rank)
    fetch(run, rank, stretch)
    tell(run, rank)


cdef void halve_and_double(Run* run, Fold fold, uint32_t distance, Stretch ours) noexcept nogil:
    if distance == fold.players:
        return
    cdef uint32_t other = opponent(fold, run.patience.group.rank, distance)
    cdef bint is_lower = run.patience.group.rank < other
    cdef Stretch given = part_of(run, ours, is_lower, 2)
    add_to(run, other, given)
    hear(run, other)
    halve_and_double(run, fold, 2 * distance, part_of(run, ours, not is_lower, 2))
    tell(run, other)
    take(run, other, given)
    expect_receipt(run, other)


cdef void reduce_by_halves(Run* run, Stretch whole) noexcept nogil:
    cdef uint32_t rank = run.patience.group.rank
    cdef Fold fold = fold_of(run.patience.group.size)
    if is_paired(fold, rank) and rank % 2:
        add_to(run, rank - 1, whole)
        take(run, rank - 1, whole)
        return
    if is_paired(fold, rank):
        hear(run, rank + 1)
    halve_and_double(run, fold, 1, whole)
    if is_paired(fold, rank):
        tell(run, rank + 1)
        expect_receipt(run, rank + 1)


cdef void reduce_in_a_ring(Run* run, Stretch whole) noexcept nogil:
    cdef uint32_t size = run.patience.group.size, left = behind(run, 1), right = ahead(run, 1), step
    meet(run, left)
    for step in range(size - 1):
        add_to(run, right, part_of(run, whole, behind(run, step), size))
        hear(run, left)
    for step in range(size - 1):
        tell(run, right)
        hear(run, left)
        fetch(run, left, part_of(run, whole, behind(run, step), size))
    tell(run, left)
    expect_receipt(run, right)


cdef void gather_by_doubling(Run* run, Stretch whole) noexcept nogil:
    """Each rank has a run of parts that starts with its own, and fetches the next run."""
    cdef uint32_t size = run.patience.group.size, held = 1, source, count
    cdef uint64_t part = whole.length // size
    while held < size:
        source, count = ahead(run, held), min(held, size - held)
        meet(run, source)
        tell(run, behind(run, held))
        hear(run, source)
        fetch(run, source, Stretch(source * part, min(count, size - source) * part))
        if source + count > size:
            fetch(run, source, Stretch(0, (source + count - size) * part))
        tell(run, source)
        expect_receipt(run, behind(run, held))
        held *= 2


cdef void spread_by_tree(Run* run, Stretch whole, uint32_t place) noexcept nogil:
    cdef uint32_t size = run.patience.group.size, distance = 1
    while distance < size and not place & distance:
        distance *= 2
    if place:
        take(run, behind(run, distance), whole)
    while distance > 1:
        distance //= 2
        if place + distance < size:  # one at a time, so that the larger subtree starts sooner
            tell(run, ahead(run, distance))
            hear(run, ahead(run, distance))


cdef void spread_by_chain(Run* run, Stretch whole, uint32_t place) noexcept nogil:
    cdef bint is_last = place == run.patience.group.size - 1
    cdef uint64_t start = 0
    while start < whole.length:
        if place:
            hear(run, behind(run, 1))
            fetch(run, behind(run, 1),
                  Stretch(start, min(whole.length - start, <uint64_t>CHAIN_PIECE)))
        if not is_last:
            tell(run, ahead(run, 1))
        start += CHAIN_PIECE
    if place:
        tell(run, behind(run, 1))
    if not is_last:
        expect_receipt(run, ahead(run, 1))


cdef void move_in_bulk(Run* run) noexcept nogil:
    cdef uint32_t size = run.patience.group.size
    cdef Stretch whole = Stretch(0, run.call.length)
    if run.call.kind == SKIFF_ALLGATHER:
        gather_by_doubling(run, whole)
    elif run.call.kind == SKIFF_BROADCAST and size > 2 and whole.length // size >= CHAIN_PIECE:
        spread_by_chain(run, whole, behind(run, run.call.root))
    elif run.call.kind == SKIFF_BROADCAST:
        spread_by_tree(run, whole, behind(run, run.call.root))
    elif not run.needs_windows:
        reduce_in_slices(run)
    elif fold_of(size).pairs and whole.length // size >= MIN_RING_BLOCK:
        reduce_in_a_ring(run, whole)
    else:
        reduce_by_halves(run, whole)
    await_receipts(run)
    # A rank that has given up may have changed its array while others were still reading it.
    if run.met != NULL:
        confirm(run)
