"""Walks contiguous, strided, scattered and vectored memory by byte position."""
from libc.errno cimport EINVAL, ENXIO
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free, llabs, malloc, qsort
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.includes.api cimport SKIFF_MAX_DIMS, SKIFF_MAX_STARTS
from pyx.memory.layout cimport segment_at, segment_length, segment_position, segments_of


cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow"(int64_t left, int64_t right, int64_t* total)
    bint multiply_overflows "__builtin_mul_overflow"(int64_t left, int64_t right, int64_t* product)

cdef enum:
    BOUNCE_BYTES = 4096
    GRID_WORDS = 2048


cdef int span_lay_out(Span* span, const skiff_layout* imported) noexcept nogil:
    """Gives the span its own copy of a caller's layout."""
    cdef skiff_layout given
    cdef Layout header
    cdef unsigned axis
    if struct_import(&given, sizeof(given), imported) < 0:
        return -EINVAL
    if given.starts == NULL:
        given.start_count = 0
    if given.ndim > SKIFF_MAX_DIMS or given.start_count > SKIFF_MAX_STARTS:
        return fail(EINVAL, "a transfer may have %d dimensions and %d scattered blocks; split it",
                    SKIFF_MAX_DIMS, SKIFF_MAX_STARTS)
    if given.ndim > 0 and (given.counts == NULL or given.strides == NULL):
        return fail(EINVAL, "a layout with dimensions needs counts and strides")
    header = Layout(given.block, given.ndim, <unsigned>given.start_count)
    if given.starts != NULL and given.start_count == 0:
        header.block = 0
    span.layout = <Layout*>malloc(layout_size(&header))
    if span.layout == NULL:
        return fail_memory()
    span.layout[0] = header
    for axis in range(given.ndim):
        axes_of(span.layout)[axis] = Axis(given.counts[axis], given.strides[axis])
    if given.start_count > 0:
        memcpy(starts_of(span.layout), given.starts, given.start_count * sizeof(int64_t))
    return 0


cdef bint widen(Extent* reach, int64_t low, int64_t high) noexcept nogil:
    return not (add_overflows(reach.low, low, &reach.low)
                or add_overflows(reach.high, high, &reach.high))


cdef bint layout_total_is(const Layout* layout, uint64_t length) noexcept nogil:
    cdef int64_t total
    cdef unsigned axis
    cdef bint overflowed = layout.block > <uint64_t>INT64_MAX
    overflowed |= multiply_overflows(layout.block, max(layout.start_count, 1u), &total)
    for axis in range(layout.ndim):
        overflowed |= axes_of(layout)[axis].count > <uint64_t>INT64_MAX
        overflowed |= multiply_overflows(total, axes_of(layout)[axis].count, &total)
    return not overflowed and <uint64_t>total == length


cdef Extent extent_of_segments(const Layout* layout, size_t first, size_t last) noexcept nogil:
    cdef Extent reach = Extent(INT64_MAX, -INT64_MAX)
    cdef size_t at
    cdef int64_t start
    for at in range(first, last + 1):
        start = segments_of(layout)[at].start
        reach = Extent(min(reach.low, start),
                       max(reach.high, start + <int64_t>segment_length(layout, at)))
    return reach


cdef Extent span_extent(const Span* span, uint64_t position, uint64_t length) noexcept nogil:
    cdef Extent reach
    cdef Row row
    if length == 0:
        return Extent(0, 0)
    row = span_row(span, position, length)
    if row.size == length:
        return Extent(row.start - span.base, row.start - span.base + length)
    if is_vectored(span.layout):
        return extent_of_segments(span.layout, segment_at(span.layout, position),
                                  segment_at(span.layout, position + length - 1))
    span_measure(span, &reach)
    return reach


cdef int span_measure(const Span* span, Extent* reach) noexcept nogil:
    cdef const Layout* layout = span.layout
    if is_vectored(layout):
        reach[0] = extent_of_segments(layout, 0, layout.start_count - 1)
        return 0
    cdef int64_t step, lowest, highest
    cdef unsigned at
    cdef bint fits = span.length <= <uint64_t>INT64_MAX
    reach[0] = Extent(0, span.length)
    if layout != NULL and not layout_total_is(layout, span.length):
        return fail(EINVAL, "a layout's blocks do not add up to the transfer's %lu bytes",
                    span.length)
    if layout != NULL and span.length > 0:
        reach.high = layout.block
        for at in range(layout.ndim):
            fits &= not multiply_overflows(axes_of(layout)[at].count - 1,
                                           axes_of(layout)[at].stride, &step)
            fits &= widen(reach, min(step, 0), max(step, 0))
        if layout.start_count > 0:
            lowest = highest = starts_of(layout)[0]
            for at in range(layout.start_count):
                lowest = min(lowest, starts_of(layout)[at])
                highest = max(highest, starts_of(layout)[at])
            fits &= widen(reach, lowest, highest)
    return 0 if fits else fail(ENXIO, "the transfer's range wraps around the address space")


cdef int compare_starts(const void* left, const void* right) noexcept nogil:
    cdef int64_t one = (<const int64_t*>left)[0]
    cdef int64_t other = (<const int64_t*>right)[0]
    return (one > other) - (one < other)


cdef int compare_strides(const void* left, const void* right) noexcept nogil:
    cdef int64_t one = llabs((<const Axis*>left).stride)
    cdef int64_t other = llabs((<const Axis*>right).stride)
    return compare_starts(&one, &other)


cdef bint starts_are_on_a_grid(const Layout* layout, int64_t distance) noexcept nogil:
    """Whether the starts are distinct multiples of `distance` apart, which spares a sort."""
    cdef const int64_t* starts = starts_of(layout)
    cdef int64_t lowest = starts[0], highest = starts[0]
    cdef uint64_t taken[GRID_WORDS]
    cdef uint64_t cell, bit
    cdef unsigned at
    for at in range(layout.start_count):
        lowest, highest = min(lowest, starts[at]), max(highest, starts[at])
    cdef uint64_t last_word = <uint64_t>(highest - lowest) // distance // 64
    if last_word >= GRID_WORDS:
        return False
    memset(taken, 0, (last_word + 1) * sizeof(uint64_t))
    for at in range(layout.start_count):
        cell = <uint64_t>(starts[at] - lowest) // distance
        bit = 1ULL << cell % 64
        if <int64_t>cell * distance != starts[at] - lowest or taken[cell // 64] & bit:
            return False
        taken[cell // 64] |= bit
    return True


cdef bint starts_are_apart(const Layout* layout, int64_t distance) noexcept nogil:
    cdef size_t count = layout.start_count
    cdef size_t at = 1
    if distance == 0 or starts_are_on_a_grid(layout, distance):
        return True
    cdef int64_t* starts = <int64_t*>malloc(count * sizeof(int64_t))
    if starts == NULL:
        return False
    memcpy(starts, starts_of(layout), count * sizeof(int64_t))
    qsort(starts, count, sizeof(int64_t), compare_starts)
    while at < count and starts[at] - starts[at - 1] >= distance:
        at += 1
    free(starts)
    return at == count


cdef bint segments_are_apart(const Layout* layout) noexcept nogil:
    cdef size_t at, count = layout.start_count
    cdef Extent* extents = <Extent*>malloc(count * sizeof(Extent))
    if extents == NULL:
        return False
    for at in range(count):
        extents[at] = extent_of_segments(layout, at, at)
    qsort(extents, count, sizeof(Extent), compare_starts)
    at = 1
    while at < count and extents[at].low >= extents[at - 1].high:
        at += 1
    free(extents)
    return at == count


cdef bint span_is_disjoint(const Span* span) noexcept nogil:
    """True only if no byte of a measured span comes twice. Interleaved blocks give False too."""
    cdef const Layout* layout = span.layout
    if layout == NULL or is_vectored(layout):
        return layout == NULL or segments_are_apart(layout)
    cdef Axis axes[SKIFF_MAX_DIMS]
    cdef int64_t extent = layout.block
    cdef unsigned at
    memcpy(axes, axes_of(layout), layout.ndim * sizeof(Axis))
    qsort(axes, layout.ndim, sizeof(Axis), compare_strides)
    for at in range(layout.ndim):
        if axes[at].count > 1 and llabs(axes[at].stride) < extent:
            return False
        extent += (axes[at].count - 1) * llabs(axes[at].stride)
    return layout.start_count < 2 or starts_are_apart(layout, extent)


cdef bint spans_may_overlap(const Span* one, const Span* other) noexcept nogil:
    cdef Extent first, second
    if one.device != other.device or one.buffer != other.buffer:
        return False
    span_measure(one, &first)
    span_measure(other, &second)
    return (one.base + first.low < other.base + second.high
            and other.base + second.low < one.base + first.high)


cdef inline Row segment_row(const Span* span, size_t index, uint64_t position,
                            uint64_t limit) noexcept nogil:
    cdef const Segment* segment = &segments_of(span.layout)[index]
    return Row(span.base + segment.start + (position - segment_position(span.layout, index)), 1,
               min(segment.end - position, limit), 0)


cdef inline Row next_row(const Span* span, uint64_t position, uint64_t limit,
                         ssize_t* segment) noexcept nogil:
    """span_row for a walk through the span. `segment` starts at -1, and spares later searches."""
    if not is_vectored(span.layout):
        return span_row(span, position, limit)
    segment[0] = segment[0] + 1 if segment[0] >= 0 else <ssize_t>segment_at(span.layout, position)
    return segment_row(span, segment[0], position, limit)


cdef Row span_row(const Span* span, uint64_t position, uint64_t limit) noexcept nogil:
    """The evenly spaced blocks from `position` on, of `limit` bytes at most."""
    cdef const Layout* layout = span.layout
    if layout == NULL:
        return Row(span.base + position, 1, limit, 0)
    if is_vectored(layout):
        return segment_row(span, segment_at(layout, position), position, limit)
    cdef uint64_t block = position // layout.block
    cdef uint64_t skipped = position % layout.block
    cdef Row row = Row(span.base + skipped, 1, min(layout.block - skipped, limit), 0)
    cdef const Axis* axis = axes_of(layout) + layout.ndim
    cdef uint64_t index
    if layout.ndim > 0 and row.size == layout.block:
        row.count = min(axis[-1].count - block % axis[-1].count, limit // layout.block)
        row.stride = axis[-1].stride
    while axis != axes_of(layout):
        axis -= 1
        index = block % axis.count
        block //= axis.count
        row.start += <int64_t>index * axis.stride
    if layout.start_count > 0:
        row.start += starts_of(layout)[block]
    return row


cdef inline void copy_blocks(char* target, int64_t target_stride, const char* source,
                             int64_t source_stride, uint64_t count, size_t size) noexcept nogil:
    for _ in range(count):
        memcpy(target, source, size)
        target += target_stride
        source += source_stride


cdef void copy_row(char* target, int64_t target_stride, const char* source, int64_t source_stride,
                   uint64_t count, size_t size) noexcept nogil:
    # With a constant size the compiler turns each memcpy into one move.
    if size == 1:
        copy_blocks(target, target_stride, source, source_stride, count, 1)
    elif size == 2:
        copy_blocks(target, target_stride, source, source_stride, count, 2)
    elif size == 4:
        copy_blocks(target, target_stride, source, source_stride, count, 4)
    elif size == 8:
        copy_blocks(target, target_stride, source, source_stride, count, 8)
    else:
        copy_blocks(target, target_stride, source, source_stride, count, size)


cdef void span_gather(const Span* span, uint64_t position, char* packed,
                      uint64_t length) noexcept nogil:
    cdef Row row
    cdef uint64_t done = 0
    cdef ssize_t segment = -1
    while done < length:
        row = next_row(span, position + done, length - done, &segment)
        copy_row(packed + done, row.size, row.start, row.stride, row.count, row.size)
        done += row.count * row.size


cdef void span_scatter(const Span* span, uint64_t position, const char* packed,
                       uint64_t length) noexcept nogil:
    cdef Row row
    cdef uint64_t done = 0
    cdef ssize_t segment = -1
    while done < length:
        row = next_row(span, position + done, length - done, &segment)
        copy_row(row.start, row.stride, packed + done, row.size, row.count, row.size)
        done += row.count * row.size


cdef void span_copy(const Span* target, const Span* source, uint64_t position,
                    uint64_t length) noexcept nogil:
    cdef char bounce[BOUNCE_BYTES]
    cdef uint64_t end = position + length
    cdef uint64_t step
    cdef Row row
    while position < end:
        if not span_has_small_blocks(target):
            row = span_row(target, position, end - position)
            step = row.size
            span_gather(source, position, row.start, step)
        elif not span_has_small_blocks(source):
            row = span_row(source, position, end - position)
            step = row.size
            span_scatter(target, position, row.start, step)
        else:
            step = min(end - position, <uint64_t>BOUNCE_BYTES)
            span_gather(source, position, bounce, step)
            span_scatter(target, position, bounce, step)
        position += step


cdef int span_pieces(const Span* span, uint64_t position, uint64_t* length, iovec* pieces,
                     int capacity) noexcept nogil:
    """Lists up to `length` bytes for a system call, and lowers `length` to what fitted."""
    cdef Row row
    cdef uint64_t done = 0
    cdef int count = 0
    cdef ssize_t segment = -1
    while done < length[0] and count < capacity:
        row = next_row(span, position + done, length[0] - done, &segment)
        for _ in range(min(row.count, <uint64_t>(capacity - count))):
            pieces[count].iov_base = row.start
            pieces[count].iov_len = row.size
            row.start += row.stride
            done += row.size
            count += 1
    length[0] = done
    return count
