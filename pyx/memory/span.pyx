"""Walks contiguous, strided and scattered memory by byte position."""
from libc.errno cimport EINVAL, ENXIO
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free, llabs, malloc, qsort
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.includes.api cimport SKIFF_MAX_DIMS, SKIFF_MAX_STARTS


cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow"(int64_t left, int64_t right, int64_t* total)
    bint multiply_overflows "__builtin_mul_overflow"(int64_t left, int64_t right, int64_t* product)

cdef enum:
    BOUNCE = 4096
    GRID_WORDS = 2048


cdef int span_lay_out(Span* span, const skiff_layout* given) noexcept nogil:
    """Gives the span its own copy of a caller's layout."""
    cdef skiff_layout layout
    cdef Pattern header
    cdef unsigned axis
    if struct_import(&layout, sizeof(layout), given) < 0:
        return -EINVAL
    if layout.starts == NULL:
        layout.start_count = 0
    if layout.ndim > SKIFF_MAX_DIMS or layout.start_count > SKIFF_MAX_STARTS:
        return fail(EINVAL, "a transfer may have %d dimensions and %d scattered blocks; split it",
                    SKIFF_MAX_DIMS, SKIFF_MAX_STARTS)
    if layout.ndim > 0 and (layout.counts == NULL or layout.strides == NULL):
        return fail(EINVAL, "a layout with dimensions needs counts and strides")
    header = Pattern(layout.block, layout.ndim, <unsigned>layout.start_count)
    if layout.starts != NULL and layout.start_count == 0:
        header.block = 0
    span.pattern = <Pattern*>malloc(pattern_size(&header))
    if span.pattern == NULL:
        return fail_memory()
    span.pattern[0] = header
    for axis in range(layout.ndim):
        axes_of(span.pattern)[axis] = Axis(layout.counts[axis], layout.strides[axis])
    if layout.start_count > 0:
        memcpy(starts_of(span.pattern), layout.starts, layout.start_count * sizeof(int64_t))
    return 0


cdef bint widen(Reach* reach, int64_t low, int64_t high) noexcept nogil:
    return not (add_overflows(reach.low, low, &reach.low)
                or add_overflows(reach.high, high, &reach.high))


cdef bint pattern_total_is(const Pattern* pattern, uint64_t length) noexcept nogil:
    cdef int64_t total
    cdef unsigned axis
    cdef bint overflowed = pattern.block > <uint64_t>INT64_MAX
    overflowed |= multiply_overflows(pattern.block, max(pattern.start_count, 1u), &total)
    for axis in range(pattern.ndim):
        overflowed |= axes_of(pattern)[axis].count > <uint64_t>INT64_MAX
        overflowed |= multiply_overflows(total, axes_of(pattern)[axis].count, &total)
    return not overflowed and <uint64_t>total == length


cdef int span_measure(const Span* span, Reach* reach) noexcept nogil:
    cdef const Pattern* pattern = span.pattern
    cdef int64_t step, lowest, highest
    cdef unsigned at
    cdef bint fits = span.length <= <uint64_t>INT64_MAX
    reach[0] = Reach(0, span.length)
    if pattern != NULL and not pattern_total_is(pattern, span.length):
        return fail(EINVAL, "a layout's blocks do not add up to the transfer's %lu bytes",
                    span.length)
    if pattern != NULL and span.length > 0:
        reach.high = pattern.block
        for at in range(pattern.ndim):
            fits &= not multiply_overflows(axes_of(pattern)[at].count - 1,
                                           axes_of(pattern)[at].stride, &step)
            fits &= widen(reach, min(step, 0), max(step, 0))
        if pattern.start_count > 0:
            lowest = highest = starts_of(pattern)[0]
            for at in range(pattern.start_count):
                lowest = min(lowest, starts_of(pattern)[at])
                highest = max(highest, starts_of(pattern)[at])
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


cdef bint starts_are_on_a_grid(const Pattern* pattern, int64_t distance) noexcept nogil:
    """Whether each has a cell of its own, as distinct rows of an array have. It spares a sort."""
    cdef const int64_t* starts = starts_of(pattern)
    cdef int64_t lowest = starts[0]
    cdef uint64_t taken[GRID_WORDS]
    cdef uint64_t cell, bit
    cdef unsigned at
    for at in range(pattern.start_count):
        lowest = min(lowest, starts[at])
    memset(taken, 0, sizeof(taken))
    for at in range(pattern.start_count):
        cell = <uint64_t>(starts[at] - lowest) // distance
        bit = 1ULL << cell % 64
        if (cell >= 64 * GRID_WORDS or <int64_t>cell * distance != starts[at] - lowest
                or taken[cell // 64] & bit):
            return False
        taken[cell // 64] |= bit
    return True


cdef bint starts_are_apart(const Pattern* pattern, int64_t distance) noexcept nogil:
    cdef size_t count = pattern.start_count
    cdef size_t at = 1
    if distance == 0 or starts_are_on_a_grid(pattern, distance):
        return True
    cdef int64_t* starts = <int64_t*>malloc(count * sizeof(int64_t))
    if starts == NULL:
        return False
    memcpy(starts, starts_of(pattern), count * sizeof(int64_t))
    qsort(starts, count, sizeof(int64_t), compare_starts)
    while at < count and starts[at] - starts[at - 1] >= distance:
        at += 1
    free(starts)
    return at == count


cdef bint span_is_disjoint(const Span* span) noexcept nogil:
    """True only if no byte of a measured span comes twice. Interleaved blocks give False too."""
    cdef const Pattern* pattern = span.pattern
    if pattern == NULL:
        return True
    cdef Axis axes[SKIFF_MAX_DIMS]
    cdef int64_t extent = pattern.block
    cdef unsigned at
    memcpy(axes, axes_of(pattern), pattern.ndim * sizeof(Axis))
    qsort(axes, pattern.ndim, sizeof(Axis), compare_strides)
    for at in range(pattern.ndim):
        if axes[at].count > 1 and llabs(axes[at].stride) < extent:
            return False
        extent += (axes[at].count - 1) * llabs(axes[at].stride)
    return pattern.start_count < 2 or starts_are_apart(pattern, extent)


cdef bint spans_may_overlap(const Span* one, const Span* other) noexcept nogil:
    cdef Reach first, second
    if one.device != other.device or one.buffer != other.buffer:
        return False
    span_measure(one, &first)
    span_measure(other, &second)
    return (one.base + first.low < other.base + second.high
            and other.base + second.low < one.base + first.high)


cdef Row span_row(const Span* span, uint64_t position, uint64_t limit) noexcept nogil:
    """The evenly spaced blocks from `position` on, of `limit` bytes at most."""
    cdef const Pattern* pattern = span.pattern
    if pattern == NULL:
        return Row(span.base + position, 1, limit, 0)
    cdef uint64_t block = position // pattern.block
    cdef uint64_t skipped = position % pattern.block
    cdef Row row = Row(span.base + skipped, 1, min(pattern.block - skipped, limit), 0)
    cdef const Axis* axis = axes_of(pattern) + pattern.ndim
    cdef uint64_t index
    if pattern.ndim > 0 and row.size == pattern.block:
        row.count = min(axis[-1].count - block % axis[-1].count, limit // pattern.block)
        row.stride = axis[-1].stride
    while axis != axes_of(pattern):
        axis -= 1
        index = block % axis.count
        block //= axis.count
        row.start += <int64_t>index * axis.stride
    if pattern.start_count > 0:
        row.start += starts_of(pattern)[block]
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
    while done < length:
        row = span_row(span, position + done, length - done)
        copy_row(packed + done, row.size, row.start, row.stride, row.count, row.size)
        done += row.count * row.size


cdef void span_scatter(const Span* span, uint64_t position, const char* packed,
                       uint64_t length) noexcept nogil:
    cdef Row row
    cdef uint64_t done = 0
    while done < length:
        row = span_row(span, position + done, length - done)
        copy_row(row.start, row.stride, packed + done, row.size, row.count, row.size)
        done += row.count * row.size


cdef void span_copy(const Span* target, const Span* source, uint64_t position,
                    uint64_t length) noexcept nogil:
    cdef char bounce[BOUNCE]
    cdef uint64_t end = position + length
    cdef uint64_t step
    cdef Row row
    while position < end:
        if not span_is_fine(target):
            row = span_row(target, position, end - position)
            step = row.size
            span_gather(source, position, row.start, step)
        elif not span_is_fine(source):
            row = span_row(source, position, end - position)
            step = row.size
            span_scatter(target, position, row.start, step)
        else:
            step = min(end - position, <uint64_t>BOUNCE)
            span_gather(source, position, bounce, step)
            span_scatter(target, position, bounce, step)
        position += step


cdef int span_pieces(const Span* span, uint64_t position, uint64_t* length, iovec* pieces,
                     int capacity) noexcept nogil:
    """Lists up to `length` bytes for a system call, and lowers `length` to what fitted."""
    cdef Row row
    cdef uint64_t done = 0
    cdef int count = 0
    while done < length[0] and count < capacity:
        row = span_row(span, position + done, length[0] - done)
        for _ in range(min(row.count, <uint64_t>(capacity - count))):
            pieces[count].iov_base = row.start
            pieces[count].iov_len = row.size
            row.start += row.stride
            done += row.size
            count += 1
    length[0] = done
    return count
