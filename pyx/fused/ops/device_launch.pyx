"""Runs the built-in kernels of device_src/move.h and fold.h over spans on a device.

Each is compiled at its first use, and then kept.
"""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t
from libc.stdio cimport FILE, fprintf
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail
from pyx.fused.compile.device_src cimport float8_text, fold_text, move_text, walk_text
from pyx.fused.compile.programs cimport Build, build_find, program_from_writer
from pyx.fused.kernels.arguments cimport (
    Call, add_address, add_memory, add_number, divided_up, group_size, launch_groups,
    reserve_arguments,
)
from pyx.fused.ops.builtin cimport (
    reduce_more, reduce_start, type_is_narrow, type_is_real, type_is_signed_integer, type_name,
    type_size, type_spelling,
)
from pyx.fused.ops.spans cimport conversion
from pyx.includes.api cimport (
    SKIFF_BYTES, SKIFF_COPY, SKIFF_FLOAT16, SKIFF_FLOAT64, SKIFF_INT64, SKIFF_MAX, SKIFF_MIN,
    SKIFF_PROD, SKIFF_SUM, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64, SKIFF_UINT8,
)
from pyx.memory.device_queue cimport BOUNCE_SIZE, device_queue_copy, device_queue_finish
from pyx.memory.layout cimport (
    VECTORED, Axis, Layout, Segment, is_vectored, segment_at, segment_position, segments_of,
)
from pyx.memory.memory_ops cimport Address, Device
from pyx.memory.span cimport (
    Row, address_in, axes_of, layout_size, span_is_disjoint, span_is_unordered, span_row, starts_of,
)


cdef enum:
    MAX_IN_FLIGHT = 4  # loads, for each work-item on a GPU
    TYPES = 16
    PACK_BYTES = 16
    MAX_STARTS = 60000  # in one launch; both sides' starts must fit the argument buffer
    SPLIT_THRESHOLD = 4096  # elements, from which unaligned ends get launches of their own
    CPU_TILE = 8192
    MAX_GROUPS = 1 << 30
    ORDERED_GROUPS = 64
    MAX_PARTIALS = 4096
    PARTIALS_SIZE = 8 * MAX_PARTIALS  # reserved at the end of the argument buffer

# How a side's blocks are found; see walk.h.
cdef enum:
    STRIDED
    STARTS
    SEGMENTS

cdef struct Variant:
    bint folds
    unsigned type, source_type

# The part of a span that one launch covers. If it needs a table, its layout is a copy in the
# argument buffer, with only the starts that the part touches.
cdef struct Side:
    Span span
    uint64_t position
    size_t size  # of an element
    uint64_t alignment_bits  # the OR of every block's address and length

cdef struct DeviceOp:
    DeviceQueue* queue
    Fusion fusion  # a plain copy starts with SKIFF_BYTES, and takes the widest type that fits
    skiff_scalar* total  # for a reduction, which has only the source
    Side sides[2]
    int side_count

cdef Build* builds[2][TYPES][TYPES]


cdef inline unsigned unsigned_type(size_t size) noexcept nogil:
    if size <= 2:
        return SKIFF_UINT8 if size == 1 else SKIFF_UINT16
    return SKIFF_UINT32 if size == 4 else SKIFF_UINT64


cdef void write_source(FILE* out, const Device* device, const void* context) noexcept nogil:
    cdef const Variant* variant = <const Variant*>context
    # Small elements take a register each, which allows fewer loads in flight.
    cdef unsigned depth = min(type_size(variant.type), <size_t>MAX_IN_FLIGHT)
    fprintf(out, "#define ELEMENT %s\n#define SOURCE %s\n#define DEPTH %u\n",
            type_spelling(variant.type), type_spelling(variant.source_type),
            <unsigned>(1u if device.is_cpu else depth))
    fprintf(out, "#define IS_INTEGER %d\n#define IS_NARROW %d\n#define IS_HALF %d\n"
            "#define IS_CONVERTED %d\n", <int>(not type_is_real(variant.type)),
            <int>type_is_narrow(variant.type), <int>(variant.type == SKIFF_FLOAT16),
            <int>(variant.type != variant.source_type))
    fprintf(out, "enum { OP_COPY = %d, OP_SUM = %d, OP_PROD = %d, OP_MIN = %d, OP_MAX = %d };\n",
            <int>SKIFF_COPY, <int>SKIFF_SUM, <int>SKIFF_PROD, <int>SKIFF_MIN, <int>SKIFF_MAX)
    fprintf(out, "enum { STRIDED = %d, STARTS = %d, SEGMENTS = %d };\n", <int>STRIDED, <int>STARTS,
            <int>SEGMENTS)
    fprintf(out, "%s%s%s", float8_text, walk_text, fold_text if variant.folds else move_text)


cdef int find_program(DeviceOp* job, void** function) noexcept nogil:
    cdef const Device* device = job.queue.device
    cdef unsigned type = job.fusion.type
    cdef Variant variant = Variant(job.total != NULL, type, job.fusion.source_type)
    if variant.folds and type_is_real(type) and not device.has_doubles:
        return fail(EINVAL, "%s has no double precision, in which %s is reduced; read the elements "
                    "and reduce them yourself", device.name, type_name(type))
    if type == SKIFF_FLOAT64 and not device.has_doubles:
        return fail(EINVAL, "%s has no double precision; use float32, or another device",
                    device.name)
    if not type_is_real(type):
        variant.type = variant.source_type = unsigned_type(type_size(type))
    cdef Build** known = &builds[variant.folds][variant.type][variant.source_type]
    cdef const char** names = ["skiff_move", "skiff_fold"]
    cdef int result = 0
    if build_find(known, device) == NULL:
        result = program_from_writer(job.queue, write_source, &variant, names[variant.folds], known)
    function[0] = build_find(known, device)
    return result


cdef inline uint64_t bytes_per_start(const Span* span) noexcept nogil:
    return span.length // span.layout.start_count


cdef inline bint needs_table(const Layout* layout) noexcept nogil:
    return layout != NULL and (layout.start_count > 0 or layout.ndim > 1)


cdef uint64_t elements_for_one_launch(const Side* side, uint64_t count) noexcept nogil:
    cdef const Layout* layout = side.span.layout
    cdef size_t last
    if is_vectored(layout):
        last = min(segment_at(layout, side.position) + MAX_STARTS // 2, layout.start_count) - 1
        return min(count, (segments_of(layout)[last].end - side.position) // side.size)
    if layout == NULL or layout.start_count <= MAX_STARTS:
        return count
    cdef uint64_t each = bytes_per_start(&side.span)
    return min(count, max((MAX_STARTS * each - side.position % each) // side.size, 1u))


cdef size_t trim(Side* side, uint64_t length, uint64_t* first_start) noexcept nogil:
    """Makes the side contiguous if its part is. Returns the size of the part's layout."""
    cdef Row row = span_row(&side.span, side.position, length)
    cdef Layout header
    first_start[0] = 0
    if row.size == length:
        side.span.base, side.span.layout, side.position = row.start, NULL, 0
        return 0
    header = side.span.layout[0]
    if is_vectored(&header):
        first_start[0] = segment_at(side.span.layout, side.position)
        header.start_count = (segment_at(side.span.layout, side.position + length - 1) + 1
                              - first_start[0])
    elif header.start_count > 0:
        first_start[0] = side.position // bytes_per_start(&side.span)
        header.start_count = (divided_up(side.position + length, bytes_per_start(&side.span))
                              - first_start[0])
    return layout_size(&header)


cdef void stage_segments(Layout* part, Side* side, size_t size, uint64_t first) noexcept nogil:
    cdef const Segment* segments = segments_of(side.span.layout) + first
    cdef uint64_t skipped = segment_position(side.span.layout, first)
    cdef size_t at, count = (size - sizeof(Layout)) // sizeof(Segment)
    for at in range(count):
        segments_of(part)[at] = Segment(segments[at].start, segments[at].end - skipped)
    side.position -= skipped
    side.span.length = segments_of(part)[count - 1].end
    part[0] = Layout(side.span.length // count, VECTORED, count)


cdef void stage_strides(Layout* part, Side* side, size_t size, uint64_t first_start) noexcept nogil:
    cdef const Layout* whole = side.span.layout
    cdef size_t head = sizeof(Layout) + whole.ndim * sizeof(Axis)
    cdef uint64_t each
    memcpy(part, whole, head)
    if whole.start_count > 0:
        each = bytes_per_start(&side.span)
        part.start_count = (size - head) // sizeof(int64_t)
        memcpy(starts_of(part), starts_of(whole) + first_start, size - head)
        side.position -= first_start * each
        side.span.length = part.start_count * each


cdef void stage_layout(DeviceQueue* queue, Side* side, size_t size, uint64_t first) noexcept nogil:
    cdef Layout* part = <Layout*>(queue.argument_buffer + queue.arguments_used)
    if is_vectored(side.span.layout):
        stage_segments(part, side, size, first)
    else:
        stage_strides(part, side, size, first)
    side.span.layout = part
    queue.arguments_used += size


cdef uint64_t alignment_bits_of(const Span* span) noexcept nogil:
    cdef const Layout* layout = span.layout
    if layout == NULL:
        return 0
    cdef uint64_t alignment_bits = 0
    cdef size_t at
    if is_vectored(layout):
        for at in range(layout.start_count):
            alignment_bits |= ((<uint64_t>span.base + segments_of(layout)[at].start)
                               | segments_of(layout)[at].end)
        return alignment_bits
    cdef const int64_t* starts = starts_of(layout)
    alignment_bits = layout.block
    for at in range(layout.ndim):
        if axes_of(layout)[at].count > 1:
            alignment_bits |= <uint64_t>axes_of(layout)[at].stride
    for at in range(layout.start_count):
        alignment_bits |= <uint64_t>span.base + <uint64_t>starts[at]
    return alignment_bits if layout.start_count > 0 else alignment_bits | <uint64_t>span.base


cdef inline uint64_t start_offset_of(const Side* side) noexcept nogil:
    """What the first element's alignment depends on, beside `alignment_bits`."""
    return side.position + (<uint64_t>side.span.base if side.span.layout == NULL else 0u)


cdef int prepare_sides(DeviceOp* job, uint64_t count) noexcept nogil:
    """Narrows the sides to their next `count` elements, and uploads their layouts to the device."""
    cdef DeviceQueue* queue = job.queue
    cdef uint64_t first_starts[2]
    cdef size_t sizes[2]
    cdef size_t size = 0
    cdef Side* side
    cdef int at
    for at in range(job.side_count):
        side = &job.sides[at]
        sizes[at] = trim(side, count * side.size, &first_starts[at])
        if needs_table(side.span.layout):
            size += sizes[at]
    cdef int result = reserve_arguments(queue, size + PARTIALS_SIZE)
    if result < 0:
        return result
    cdef Address argument_buffer = Address(NULL, NULL, queue.argument_buffer + queue.arguments_used)
    cdef Address table = queue.spare[0]
    table.at += queue.arguments_used
    for at in range(job.side_count):
        side = &job.sides[at]
        if needs_table(side.span.layout):
            stage_layout(queue, side, sizes[at], first_starts[at])
        side.alignment_bits = alignment_bits_of(&side.span)
    return device_queue_copy(queue, &table, &argument_buffer, size) if size > 0 else 0


cdef void add_side(Call* call, const DeviceQueue* queue, const Side* side,
                   uint64_t skipped) noexcept nogil:
    cdef const Layout* layout = side.span.layout
    cdef uint64_t axes = 0, starts = 0, stride = 0
    cdef int form = STARTS if layout != NULL and layout.start_count > 0 else STRIDED
    if needs_table(layout):
        axes = (<const char*>axes_of(layout) - queue.argument_buffer) // sizeof(uint64_t)
        starts = axes + 2 * <uint64_t>layout.ndim
        axes += 0 if form == STARTS else 2
    if is_vectored(layout):
        form, starts, axes = SEGMENTS, axes, layout.start_count
    elif layout != NULL and layout.ndim > 0:
        stride = axes_of(layout)[0].stride
    add_address(call, address_in(&side.span, 0))
    add_number(call, side.position + skipped * side.size)
    add_number(call, layout.block if layout != NULL else 1ULL << 63)
    add_number(call, stride)
    add_number(call, axes)
    add_number(call, starts)
    add_number(call, form)


cdef int fold_partials(DeviceOp* job, uint64_t groups) noexcept nogil:
    cdef DeviceQueue* queue = job.queue
    cdef unsigned wide = SKIFF_UINT64
    cdef Address partials = Address(NULL, NULL, queue.argument_buffer + BOUNCE_SIZE - PARTIALS_SIZE)
    if type_is_real(job.fusion.type):
        wide = SKIFF_FLOAT64
    elif type_is_signed_integer(job.fusion.type):
        wide = SKIFF_INT64
    cdef size_t size = groups * sizeof(skiff_scalar)
    cdef int result = (device_queue_copy(queue, &partials, &queue.spare[1], size)
                       or device_queue_finish(queue))
    if result == 0:
        reduce_more(job.fusion.op, wide, partials.at, sizeof(skiff_scalar), groups, job.total)
    return result


cdef int launch(DeviceOp* job, void* function, bint ordered, uint64_t skipped, uint64_t count,
                uint64_t width) noexcept nogil:
    """Covers `count` elements, after the first `skipped`, in units of `width` elements."""
    if count == 0:
        return 0
    cdef const Device* device = job.queue.device
    cdef const Fusion* fusion = &job.fusion
    cdef uint64_t tile = CPU_TILE if device.is_cpu else group_size(device) * MAX_IN_FLIGHT
    cdef uint64_t groups = min(divided_up(count // width, tile), <uint64_t>MAX_GROUPS)
    cdef uint64_t sign_bit = 1ULL << (8 * type_size(fusion.type) - 1)
    cdef skiff_scalar identity
    cdef Call call
    cdef int at
    call.count = 0
    for at in range(job.side_count):
        add_side(&call, job.queue, &job.sides[at], skipped)
    add_memory(&call, job.queue.spare[0])
    add_number(&call, count // width)
    add_number(&call, 0u if ordered else tile)
    add_number(&call, width > 1)
    add_number(&call, fusion.op)
    add_number(&call, sign_bit if type_is_signed_integer(fusion.type) else 0u)
    if job.total == NULL:
        add_number(&call, fusion.scaled)
        add_number(&call, fusion.scale.u64 if fusion.scaled else 0u)
        if ordered:
            groups = 1 if device.is_cpu else ORDERED_GROUPS
        return launch_groups(job.queue, function, &call, groups)
    reduce_start(fusion.op, fusion.type, &identity)
    add_number(&call, identity.u64)
    add_memory(&call, job.queue.spare[1])
    groups = min(groups, <uint64_t>min(8 * max(device.units, 1u), <unsigned>MAX_PARTIALS))
    cdef int result = launch_groups(job.queue, function, &call, groups)
    return result if result < 0 else fold_partials(job, groups)


cdef uint64_t choose_copy_type(DeviceOp* job, uint64_t length) noexcept nogil:
    """Gives the number of elements in `length` bytes."""
    cdef uint64_t alignment_bits = length | sizeof(uint64_t)
    cdef int at
    for at in range(2):
        alignment_bits |= job.sides[at].alignment_bits | start_offset_of(&job.sides[at])
    cdef size_t size = alignment_bits & (~alignment_bits + 1)
    job.sides[0].size = job.sides[1].size = size
    job.fusion.type = job.fusion.source_type = unsigned_type(size)
    return length // size


cdef int run_part(DeviceOp* job, uint64_t count) noexcept nogil:
    cdef int result = prepare_sides(job, count)
    if result < 0:
        return result
    if job.fusion.type == SKIFF_BYTES:
        count = choose_copy_type(job, count)
    cdef uint64_t width = PACK_BYTES // job.sides[0].size
    cdef uint64_t head = (0 - start_offset_of(&job.sides[0])) % PACK_BYTES // job.sides[0].size
    cdef bint packs = count >= SPLIT_THRESHOLD or (head == 0 and count % width == 0)
    cdef const Side* side
    cdef int at
    for at in range(job.side_count):
        side = &job.sides[at]
        if (side.alignment_bits | start_offset_of(side)) % side.size != 0:
            return fail(EINVAL, "on %s, %s elements must lie at multiples of their size",
                        job.queue.device.name, type_name(job.fusion.type))
        packs &= (side.alignment_bits
                  | (start_offset_of(side) + head * side.size)) % (width * side.size) == 0
    cdef void* function = NULL
    cdef bint ordered = job.total == NULL and not (
        span_is_unordered(&job.sides[0].span) if job.fusion.op == SKIFF_COPY
        else span_is_disjoint(&job.sides[0].span))
    if not packs:
        head = count
    cdef uint64_t tail = (count - head) % width
    return (find_program(job, &function) or launch(job, function, ordered, 0, head, 1)
            or launch(job, function, ordered, head, count - head - tail, width)
            or launch(job, function, ordered, count - tail, tail, 1))


cdef int run_all(DeviceOp* job, uint64_t count) noexcept nogil:
    cdef DeviceOp part
    cdef uint64_t step
    cdef int at, result = 0
    while count > 0 and result == 0:
        part = job[0]
        step = count
        for at in range(job.side_count):
            step = elements_for_one_launch(&job.sides[at], step)
        result = run_part(&part, step)
        for at in range(job.side_count):
            job.sides[at].position += step * job.sides[at].size
        count -= step
    return result


cdef int device_op_fuse(DeviceQueue* queue, const Fusion* fusion, const Span* target,
                        uint64_t target_position, const Span* source, uint64_t source_position,
                        uint64_t count) noexcept nogil:
    cdef DeviceOp job
    job.queue, job.fusion, job.total, job.side_count = queue, fusion[0], NULL, 2
    job.sides[0] = Side(target[0], target_position, max(type_size(fusion.type), 1u), 0)
    job.sides[1] = Side(source[0], source_position, max(type_size(fusion.source_type), 1u), 0)
    return run_all(&job, count)


cdef int device_op_copy(DeviceQueue* queue, const Span* target,
                        uint64_t target_position, const Span* source, uint64_t source_position,
                        uint64_t length) noexcept nogil:
    cdef Fusion copy = conversion(SKIFF_BYTES, SKIFF_BYTES)
    return device_op_fuse(queue, &copy, target, target_position, source, source_position, length)


cdef int device_op_reduce(DeviceQueue* queue, unsigned op, unsigned type, const Span* source,
                          uint64_t position, uint64_t count, skiff_scalar* total) noexcept nogil:
    cdef DeviceOp job
    memset(&job, 0, sizeof(job))
    job.queue, job.total, job.side_count = queue, total, 1
    job.fusion.op, job.fusion.type, job.fusion.source_type = op, type, type
    job.sides[0] = Side(source[0], position, type_size(type), 0)
    return run_all(&job, count)
