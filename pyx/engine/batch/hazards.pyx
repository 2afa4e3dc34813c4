"""Finds the transfers of a batch that touch the same bytes.

It first compares the extents of whole transfers. Only where those overlap does it compare blocks.
"""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcmp

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.types cimport BatchEntry, Op
from pyx.engine.core.validate cimport LABEL_SIZE, window_label
from pyx.includes.api cimport SKIFF_COPY, SKIFF_OPENCL, SKIFF_WRITE
from pyx.memory.span cimport (
    Extent, Span, layout_size, span_block, span_is_disjoint, span_measure, span_row,
)

cdef enum:
    MAX_COMPARED = 1 << 22  # blocks in transfers whose extents overlap

# Kinds of memory. Addresses can be compared only within one kind and one object.
cdef enum:
    OUR_MEMORY  # the object is an OpenCL buffer, or 0
    PEER_MEMORY
    PEER_WINDOW  # the object is an OpenCL window's id

cdef struct Space:
    uint64_t kind
    uint64_t object

cdef struct Interval:
    Space space
    uint64_t low
    uint64_t high
    int64_t to_source  # for a block that is written, how far away its source is
    BatchEntry* entry
    bint written


cdef inline bint is_remote(const Op* op, bint written) noexcept nogil:
    return written == (op.kind == SKIFF_WRITE)


cdef Space space_of(const Op* op, bint written) noexcept nogil:
    """Of its destination, or else of its source."""
    if not is_remote(op, written):
        return Space(OUR_MEMORY, <uint64_t>op.local.buffer)
    if op.target.info.device >> 16 == SKIFF_OPENCL:
        return Space(PEER_WINDOW, op.target.id)
    return Space(OUR_MEMORY if op.target.is_ours else PEER_MEMORY, 0)


cdef Span span_of(const Op* op, bint written) noexcept nogil:
    """With its base in that space."""
    if not is_remote(op, written):
        return op.local
    cdef Span span = op.remote
    span.base = <char*>(op.offset - op.target.info.offset)
    if space_of(op, written).kind != PEER_WINDOW:
        span.base += <size_t>op.target.address
    return span


cdef inline bint spaces_equal(Space one, Space other) noexcept nogil:
    return one.kind == other.kind and one.object == other.object


cdef int compare_intervals(const void* left, const void* right) noexcept nogil:
    cdef const Interval* one = <const Interval*>left
    cdef const Interval* other = <const Interval*>right
    if one.space.kind != other.space.kind:
        return 1 if one.space.kind > other.space.kind else -1
    if one.space.object != other.space.object:
        return 1 if one.space.object > other.space.object else -1
    return (one.low > other.low) - (one.low < other.low)


cdef inline bint is_plain(const Op* op) noexcept nogil:
    return op.op == SKIFF_COPY and not op.local_type


cdef bint ops_commute(const Op* one, const Op* other) noexcept nogil:
    return one.op != SKIFF_COPY and one.op == other.op and one.type == other.type


cdef bint sides_equal(const Op* one, const Op* other, bint written) noexcept nogil:
    cdef Span ours = span_of(one, written), theirs = span_of(other, written)
    if (not spaces_equal(space_of(one, written), space_of(other, written))
            or ours.base != theirs.base or ours.length != theirs.length):
        return False
    if ours.layout == NULL or theirs.layout == NULL:
        return ours.layout == theirs.layout
    return (layout_size(ours.layout) == layout_size(theirs.layout)
            and memcmp(ours.layout, theirs.layout, layout_size(ours.layout)) == 0)


cdef bint repeats(const Op* one, const Op* other) noexcept nogil:
    return (one.op == other.op == SKIFF_COPY and one.kernel == other.kernel == NULL
            and one.kind == other.kind and one.local_type == other.local_type
            and (one.type == other.type or not one.local_type) and one.stream == other.stream
            and sides_equal(one, other, True) and sides_equal(one, other, False))


cdef bint may_both_write(const Interval* one, const Interval* other) noexcept nogil:
    cdef const Op* ours = &one.entry.prepared
    cdef const Op* theirs = &other.entry.prepared
    return ops_commute(ours, theirs) or (
        is_plain(ours) and is_plain(theirs) and one.to_source == other.to_source
        and spaces_equal(space_of(ours, False), space_of(theirs, False)))


cdef const char* place_label(const Interval* interval, char* text, size_t size) noexcept nogil:
    cdef char label[LABEL_SIZE]
    cdef const Op* op = &interval.entry.prepared
    if not is_remote(op, interval.written):
        return "a local array"
    snprintf(text, size, "window %s", window_label(&op.target.info, label))
    return text


cdef int fail_overlap(const Interval* writer, const Interval* other) noexcept nogil:
    cdef char text[2 * LABEL_SIZE]
    cdef const char* place = place_label(writer, text, sizeof(text))
    cdef unsigned first = writer.entry.number, second = other.entry.number
    if first == second and other.written:
        return fail(EINVAL, "transfer %u of the batch writes the same bytes of %s twice, and a "
                    "batch has no order; name each position once, or use a chain", first, place)
    if other.written:
        return fail(EINVAL, "transfers %u and %u of the batch overlap: both write the same bytes "
                    "of %s, and a batch has no order; leave one out if the two share memory, as "
                    "tied weights do, or else use a chain", min(first, second),
                    max(first, second), place)
    return fail(EINVAL, "the batch's transfers overlap: number %u reads bytes of %s that number %u "
                "writes, and a batch has no order; use a chain", second, place, first)


cdef int check_blocks(Interval* blocks, size_t count) noexcept nogil:
    """Each block is compared with the earlier reader and the earlier writer that reach furthest."""
    cdef const Interval* reader = NULL
    cdef const Interval* writer = NULL
    cdef const Interval* block
    cdef size_t at
    qsort(blocks, count, sizeof(Interval), compare_intervals)
    for at in range(count):
        block = &blocks[at]
        if (writer != NULL and block.low < writer.high
                and not (block.written and may_both_write(writer, block))):
            return fail_overlap(writer, block)
        if block.written and reader != NULL and block.low < reader.high:
            return fail_overlap(block, reader)
        if block.written and (writer == NULL or block.high > writer.high):
            writer = block
        if not block.written and (reader == NULL or block.high > reader.high):
            reader = block
    return 0


cdef uint64_t block_limit(const Interval* extent) noexcept nogil:
    """As many blocks as list_blocks gives, or more."""
    cdef const Op* op = &extent.entry.prepared
    cdef Span own = span_of(op, extent.written), source = span_of(op, False)
    return own.length // span_block(&own) + (source.length // span_block(&source)
                                             if extent.written and is_plain(op) else 0)


cdef size_t list_blocks(const Interval* extent, Interval* blocks) noexcept nogil:
    """A plain copy's destination is also cut where its source is."""
    cdef const Op* op = &extent.entry.prepared
    cdef Span own = span_of(op, extent.written)
    cdef Span source = span_of(op, False) if extent.written and is_plain(op) else own
    cdef uint64_t position = 0
    cdef size_t count = 0
    while position < own.length:
        row = span_row(&own, position, own.length - position)
        origin = span_row(&source, position, row.size)
        blocks[count] = extent[0]
        blocks[count].low = <uint64_t>row.start
        blocks[count].high = <uint64_t>row.start + origin.size
        blocks[count].to_source = origin.start - row.start
        position += origin.size
        count += 1
    return count


cdef bint is_clearly_safe(const Interval* extents, size_t count) noexcept nogil:
    cdef const Op* first = &extents.entry.prepared
    cdef size_t at, writers = 0, commuting = 0
    for at in range(count):
        writers += extents[at].written
        commuting += extents[at].written and ops_commute(first, &extents[at].entry.prepared)
    if writers == 0 or commuting == count:
        return True
    cdef Span destination = span_of(first, True)
    return count == 1 and span_is_disjoint(&destination)


cdef size_t drop_repeats(Interval* extents, size_t count) noexcept nogil:
    """Returns how many are left."""
    cdef size_t at, kept = 1
    for at in range(1, count):
        if (extents[at].written and extents[kept - 1].written
                and repeats(&extents[at].entry.prepared, &extents[kept - 1].entry.prepared)):
            extents[at].entry.is_repeat = True
        else:
            extents[kept] = extents[at]
            kept += 1
    return kept


cdef int check_overlapping(Interval* extents, size_t count) noexcept nogil:
    """For extents in order, each of which overlaps an earlier one."""
    cdef uint64_t total = 0
    cdef size_t at
    count = drop_repeats(extents, count)
    if is_clearly_safe(extents, count):
        return 0
    for at in range(count):
        total += min(block_limit(&extents[at]), <uint64_t>MAX_COMPARED + 1)
    if total > MAX_COMPARED:
        return fail(EINVAL, "transfer %u of the batch is interleaved with itself or with others "
                    "in more than %d blocks, which is too many to check for overlap; use a chain",
                    extents.entry.number, MAX_COMPARED)
    cdef Interval* blocks = <Interval*>malloc(total * sizeof(Interval))
    if blocks == NULL:
        return fail_memory()
    total = 0
    for at in range(count):
        total += list_blocks(&extents[at], blocks + total)
    cdef int result = check_blocks(blocks, total)
    free(blocks)
    return result


cdef Interval extent_of(BatchEntry* entry, bint written) noexcept nogil:
    cdef Span span = span_of(&entry.prepared, written)
    cdef Extent reach
    cdef Interval extent
    span_measure(&span, &reach)
    extent.space = space_of(&entry.prepared, written)
    extent.low, extent.high = <uint64_t>span.base + reach.low, <uint64_t>span.base + reach.high
    extent.to_source, extent.entry, extent.written = 0, entry, written
    return extent


cdef int hazards_check(Batch* batch) noexcept nogil:
    cdef Interval* extents = <Interval*>malloc((2 * batch.count + 1) * sizeof(Interval))
    cdef size_t at, end, first = 0, count = 0
    cdef uint64_t high
    cdef int result = 0
    if extents == NULL:
        return fail_memory()
    for at in range(batch.count):
        if batch.entries[at].prepared.remote.length > 0 and not batch.entries[at].is_repeat:
            extents[count] = extent_of(&batch.entries[at], True)
            extents[count + 1] = extent_of(&batch.entries[at], False)
            count += 2
    qsort(extents, count, sizeof(Interval), compare_intervals)
    while first < count and result == 0:
        end, high = first + 1, extents[first].high
        while (end < count and spaces_equal(extents[end].space, extents[first].space)
               and extents[end].low < high):
            end, high = end + 1, max(high, extents[end].high)
        result = check_overlapping(extents + first, end - first)
        first = end
    free(extents)
    return result
