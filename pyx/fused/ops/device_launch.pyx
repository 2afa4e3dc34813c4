"""Launches the built-in kernels of text/move.h and text/fold.h over spans on a device."""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail
from pyx.fused.kernels.arguments cimport (
    Call, add_address, add_memory, add_number, divided_up, group_size, launch_groups,
    make_room_in_notes,
)
from pyx.fused.ops.builtin cimport (
    reduce_more, reduce_start, type_is_real, type_is_signed_integer, type_name, type_size,
)
from pyx.fused.ops.device_programs cimport MOST_IN_FLIGHT, stock_fold, stock_move, unsigned_type
from pyx.includes.api cimport SKIFF_BYTES, SKIFF_COPY, SKIFF_FLOAT64, SKIFF_INT64, SKIFF_UINT64
from pyx.memory.device_queue cimport LANE_PIECE, lane_copy, lane_finish
from pyx.memory.layout cimport Axis, Pattern
from pyx.memory.memory_ops cimport Address, Device
from pyx.memory.span cimport (
    Row, address_in, axes_of, pattern_size, span_is_disjoint, span_row, starts_of,
)

cdef enum:
    PACK_BYTES = 16
    MOST_STARTS = 60000  # in one launch; both sides' must fit the lane's notes
    WORTH_SPLITTING = 4096  # elements, from which ragged ends get launches of their own
    CPU_TILE = 8192
    MOST_GROUPS = 1 << 30
    ORDERED_GROUPS = 64
    MOST_PARTIALS = 4096
    PARTIALS_SIZE = 8 * MOST_PARTIALS  # the end of the notes, which patterns leave free

# The part of a span that one launch covers. If it has a pattern, that is a copy in the lane's
# notes, with only the starts that the part touches.
cdef struct Side:
    Span span
    uint64_t position
    size_t size  # of an element
    uint64_t grain  # a power of two that divides this divides every block's address and length

cdef struct Sweep:
    Lane* lane
    Fusion fusion  # a plain copy starts with SKIFF_BYTES, and takes the widest type that fits
    skiff_scalar* total  # for a reduction, which has only the source
    Side sides[2]
    int side_count


cdef inline uint64_t bytes_per_start(const Span* span) noexcept nogil:
    return span.length // span.pattern.start_count


cdef inline bint needs_table(const Pattern* pattern) noexcept nogil:
    return pattern != NULL and (pattern.start_count > 0 or pattern.ndim > 1)


cdef uint64_t elements_for_one_launch(const Side* side, uint64_t count) noexcept nogil:
    if side.span.pattern == NULL or side.span.pattern.start_count <= MOST_STARTS:
        return count
    cdef uint64_t each = bytes_per_start(&side.span)
    return min(count, max((MOST_STARTS * each - side.position % each) // side.size, 1u))


cdef size_t trim(Side* side, uint64_t length, uint64_t* first_start) noexcept nogil:
    """Makes the side contiguous if its part is. Gives the size of the part's pattern."""
    cdef Row row = span_row(&side.span, side.position, length)
    cdef Pattern header
    first_start[0] = 0
    if row.size == length:
        side.span.base, side.span.pattern, side.position = row.start, NULL, 0
        return 0
    header = side.span.pattern[0]
    if header.start_count > 0:
        first_start[0] = side.position // bytes_per_start(&side.span)
        header.start_count = (divided_up(side.position + length, bytes_per_start(&side.span))
                              - first_start[0])
    return pattern_size(&header)


cdef void note_pattern(Lane* lane, Side* side, size_t size, uint64_t first_start) noexcept nogil:
    cdef const Pattern* whole = side.span.pattern
    cdef Pattern* part = <Pattern*>(lane.notes + lane.notes_used)
    cdef size_t head = sizeof(Pattern) + whole.ndim * sizeof(Axis)
    cdef uint64_t each
    memcpy(part, whole, head)
    if whole.start_count > 0:
        each = bytes_per_start(&side.span)
        part.start_count = (size - head) // sizeof(int64_t)
        memcpy(starts_of(part), starts_of(whole) + first_start, size - head)
        side.position -= first_start * each
        side.span.length = part.start_count * each
    side.span.pattern = part
    lane.notes_used += size


cdef uint64_t grain_of(const Span* span) noexcept nogil:
    cdef const Pattern* pattern = span.pattern
    if pattern == NULL:
        return 0
    cdef uint64_t grain = pattern.block
    cdef const int64_t* starts = starts_of(pattern)
    cdef size_t at
    for at in range(pattern.ndim):
        if axes_of(pattern)[at].count > 1:
            grain |= <uint64_t>axes_of(pattern)[at].stride
    for at in range(pattern.start_count):
        grain |= <uint64_t>span.base + <uint64_t>starts[at]
    return grain if pattern.start_count > 0 else grain | <uint64_t>span.base


cdef inline uint64_t phase_of(const Side* side) noexcept nogil:
    """What the first element's alignment depends on, beside the grain."""
    return side.position + (<uint64_t>side.span.base if side.span.pattern == NULL else 0u)


cdef int cut_out(Sweep* sweep, uint64_t count) noexcept nogil:
    """Narrows the sides to their next `count` elements, and sends their patterns to the device."""
    cdef Lane* lane = sweep.lane
    cdef uint64_t first_starts[2]
    cdef size_t sizes[2]
    cdef size_t size = 0
    cdef Side* side
    cdef int at
    for at in range(sweep.side_count):
        side = &sweep.sides[at]
        sizes[at] = trim(side, count * side.size, &first_starts[at])
        if needs_table(side.span.pattern):
            size += sizes[at]
    cdef int result = make_room_in_notes(lane, size + PARTIALS_SIZE)
    if result < 0:
        return result
    cdef Address notes = Address(NULL, NULL, lane.notes + lane.notes_used)
    cdef Address table = lane.spare[0]
    table.at += lane.notes_used
    for at in range(sweep.side_count):
        side = &sweep.sides[at]
        if needs_table(side.span.pattern):
            note_pattern(lane, side, sizes[at], first_starts[at])
        side.grain = grain_of(&side.span)
    return lane_copy(lane, &table, &notes, size) if size > 0 else 0


cdef void add_side(Call* call, const Lane* lane, const Side* side, uint64_t skipped) noexcept nogil:
    cdef const Pattern* pattern = side.span.pattern
    cdef uint64_t axes = 0, starts = 0, stride = 0
    cdef bint has_starts = pattern != NULL and pattern.start_count > 0
    if needs_table(pattern):
        axes = (<const char*>axes_of(pattern) - lane.notes) // sizeof(uint64_t)
        starts = axes + 2 * pattern.ndim
        axes += 0 if has_starts else 2
    if pattern != NULL and pattern.ndim > 0:
        stride = axes_of(pattern)[0].stride
    add_address(call, address_in(&side.span, 0))
    add_number(call, side.position + skipped * side.size)
    add_number(call, pattern.block if pattern != NULL else 1ULL << 63)
    add_number(call, stride)
    add_number(call, axes)
    add_number(call, starts)
    add_number(call, has_starts)


cdef int fold_partials(Sweep* sweep, uint64_t groups) noexcept nogil:
    cdef Lane* lane = sweep.lane
    cdef unsigned wide = SKIFF_UINT64
    cdef Address partials = Address(NULL, NULL, lane.notes + LANE_PIECE - PARTIALS_SIZE)
    if type_is_real(sweep.fusion.type):
        wide = SKIFF_FLOAT64
    elif type_is_signed_integer(sweep.fusion.type):
        wide = SKIFF_INT64
    cdef int result = lane_copy(lane, &partials, &lane.spare[1], groups * sizeof(skiff_scalar))
    if result == 0:
        result = lane_finish(lane)
    if result == 0:
        reduce_more(sweep.fusion.op, wide, partials.at, sizeof(skiff_scalar), groups, sweep.total)
    return result


cdef int launch(Sweep* sweep, void* function, bint ordered, uint64_t skipped, uint64_t count,
                uint64_t width) noexcept nogil:
    """Covers `count` elements, after the first `skipped`, in units of `width` elements."""
    if count == 0:
        return 0
    cdef const Device* device = sweep.lane.device
    cdef const Fusion* fusion = &sweep.fusion
    cdef uint64_t tile = CPU_TILE if device.is_cpu else group_size(device) * MOST_IN_FLIGHT
    cdef uint64_t groups = min(divided_up(count // width, tile), <uint64_t>MOST_GROUPS)
    cdef uint64_t sign_bit = 1ULL << (8 * type_size(fusion.type) - 1)
    cdef skiff_scalar identity
    cdef Call call
    cdef int at
    call.count = 0
    for at in range(sweep.side_count):
        add_side(&call, sweep.lane, &sweep.sides[at], skipped)
    add_memory(&call, sweep.lane.spare[0])
    add_number(&call, count // width)
    add_number(&call, 0u if ordered else tile)
    add_number(&call, width > 1)
    add_number(&call, fusion.op)
    add_number(&call, sign_bit if type_is_signed_integer(fusion.type) else 0u)
    if sweep.total == NULL:
        add_number(&call, fusion.scaled)
        add_number(&call, fusion.scale.u64 if fusion.scaled else 0u)
        if ordered:
            groups = 1 if device.is_cpu else ORDERED_GROUPS
        return launch_groups(sweep.lane, function, &call, groups)
    reduce_start(fusion.op, fusion.type, &identity)
    add_number(&call, identity.u64)
    add_memory(&call, sweep.lane.spare[1])
    groups = min(groups, <uint64_t>min(8 * max(device.units, 1u), <unsigned>MOST_PARTIALS))
    cdef int result = launch_groups(sweep.lane, function, &call, groups)
    return result if result < 0 else fold_partials(sweep, groups)


cdef uint64_t choose_copy_type(Sweep* sweep, uint64_t length) noexcept nogil:
    """Gives the number of elements in `length` bytes."""
    cdef uint64_t grain = length | sizeof(uint64_t)
    cdef int at
    for at in range(2):
        grain |= sweep.sides[at].grain | phase_of(&sweep.sides[at])
    cdef size_t size = grain & (~grain + 1)
    sweep.sides[0].size = sweep.sides[1].size = size
    sweep.fusion.type = sweep.fusion.source_type = unsigned_type(size)
    return length // size


cdef int sweep_part(Sweep* sweep, uint64_t count) noexcept nogil:
    cdef int result = cut_out(sweep, count)
    if result < 0:
        return result
    if sweep.fusion.type == SKIFF_BYTES:
        count = choose_copy_type(sweep, count)
    cdef uint64_t width = PACK_BYTES // sweep.sides[0].size
    cdef uint64_t head = (0 - phase_of(&sweep.sides[0])) % PACK_BYTES // sweep.sides[0].size
    cdef bint packs = count >= WORTH_SPLITTING or (head == 0 and count % width == 0)
    cdef const Side* side
    cdef int at
    for at in range(sweep.side_count):
        side = &sweep.sides[at]
        if (side.grain | phase_of(side)) % side.size != 0:
            return fail(EINVAL, "on %s, %s elements must lie at multiples of their size",
                        sweep.lane.device.name, type_name(sweep.fusion.type))
        packs &= (side.grain | (phase_of(side) + head * side.size)) % (width * side.size) == 0
    cdef void* function
    cdef bint ordered = sweep.total == NULL and not span_is_disjoint(&sweep.sides[0].span)
    if sweep.total != NULL:
        result = stock_fold(sweep.lane, sweep.fusion.type, &function)
    else:
        result = stock_move(sweep.lane, sweep.fusion.type, sweep.fusion.source_type, &function)
    if not packs:
        head = count
    cdef uint64_t tail = (count - head) % width
    if result == 0:
        result = launch(sweep, function, ordered, 0, head, 1)
    if result == 0:
        result = launch(sweep, function, ordered, head, count - head - tail, width)
    if result == 0:
        result = launch(sweep, function, ordered, count - tail, tail, 1)
    return result


cdef int sweep_all(Sweep* sweep, uint64_t count) noexcept nogil:
    cdef Sweep part
    cdef uint64_t step
    cdef int at, result = 0
    while count > 0 and result == 0:
        part = sweep[0]
        step = count
        for at in range(sweep.side_count):
            step = elements_for_one_launch(&sweep.sides[at], step)
        result = sweep_part(&part, step)
        for at in range(sweep.side_count):
            sweep.sides[at].position += step * sweep.sides[at].size
        count -= step
    return result


cdef int sweep_fuse(Lane* lane, const Fusion* fusion, const Span* target, uint64_t target_position,
                    const Span* source, uint64_t source_position, uint64_t count) noexcept nogil:
    cdef Sweep sweep
    sweep.lane, sweep.fusion, sweep.total, sweep.side_count = lane, fusion[0], NULL, 2
    sweep.sides[0] = Side(target[0], target_position, max(type_size(fusion.type), 1u), 0)
    sweep.sides[1] = Side(source[0], source_position, max(type_size(fusion.source_type), 1u), 0)
    return sweep_all(&sweep, count)


cdef int sweep_copy(Lane* lane, const Span* target, uint64_t target_position, const Span* source,
                    uint64_t source_position, uint64_t length) noexcept nogil:
    cdef Fusion copy
    memset(&copy, 0, sizeof(copy))
    copy.op, copy.type, copy.source_type = SKIFF_COPY, SKIFF_BYTES, SKIFF_BYTES
    return sweep_fuse(lane, &copy, target, target_position, source, source_position, length)


cdef int sweep_reduce(Lane* lane, unsigned op, unsigned type, const Span* source, uint64_t position,
                      uint64_t count, skiff_scalar* total) noexcept nogil:
    cdef Sweep sweep
    memset(&sweep, 0, sizeof(sweep))
    sweep.lane, sweep.total, sweep.side_count = lane, total, 1
    sweep.fusion.op, sweep.fusion.type = op, type
    sweep.sides[0] = Side(source[0], position, type_size(type), 0)
    return sweep_all(&sweep, count)
