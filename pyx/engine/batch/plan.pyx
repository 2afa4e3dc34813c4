"""Turns a batch into a few ops: its writes, then its reads, and then its notifications.

Transfers that would take the same path share one vectored op, which then travels like any other.
"""
from libc.errno cimport ESTALE
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, qsort
from libc.string cimport memcmp, memset

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.batch.hazards cimport hazards_check
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_copy_prepared, op_discard
from pyx.engine.core.types cimport OP_IN_BATCH, Op, RemoteWindow, Vectored
from pyx.engine.initiator.path cimport spans_windows
from pyx.engine.window.remote cimport remote_find
from pyx.includes.api cimport (
    SKIFF_COPY, SKIFF_NOTIFY, SKIFF_OPENCL, SKIFF_READ, SKIFF_SCALED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add
from pyx.memory.layout cimport (
    MAX_SEGMENTS, VECTORED, Layout, Segment, segment_position, segments_of,
)
from pyx.memory.span cimport Span, span_block, span_row, starts_of

cdef enum:
    # A transfer with more blocks than this, and shorter ones, is better left strided.
    MAX_FINE_BLOCKS = 16
    FINE_BLOCK = 512
    OFFLOAD_THRESHOLD = 256 << 10  # from here on, a transfer's own RDMA beats a share in frames
    DEVICE_ALIGNMENT = 16  # of a device's widest loads

# How a plain transfer reaches its window.
cdef enum:
    BY_FRAMES
    BY_MAPPING
    BY_IPC
    BY_ADDRESS

# What transfers must have in common to share an op. It is compared as an array of numbers.
cdef struct Key:
    uint64_t stage  # 0 for a write, 1 for a read, and 2 for a notification
    uint64_t is_alone  # if so, the rest is zero
    uint64_t operation
    uint64_t scale
    uint64_t device
    uint64_t buffer
    uint64_t stream
    uint64_t window_device
    uint64_t reach  # a BY_* value
    uint64_t window_group  # a stream that a direct path must follow, or an OpenCL window's id
    uint64_t is_unaligned  # one such block would slow a device's whole launch

cdef struct Keyed:
    Key key
    const Op* op


cdef unsigned reach_of(const Op* op) noexcept nogil:
    cdef const RemoteWindow* window = op.target
    if window.mapped != NULL or window.ipc_key != NULL:
        return BY_MAPPING if window.mapped != NULL else BY_IPC
    return (BY_ADDRESS if window.native and not window.native_refused
            and spans_windows(op.endpoint) else BY_FRAMES)


cdef inline uint64_t block_count(const Span* span) noexcept nogil:
    return span.length // span_block(span)


cdef bint suits_segments(const Span* span) noexcept nogil:
    return block_count(span) <= <uint64_t>(MAX_FINE_BLOCKS if span_block(span) < FINE_BLOCK
                                           else MAX_SEGMENTS)


cdef bint is_large(const Op* op) noexcept nogil:
    return op.remote.length >= OFFLOAD_THRESHOLD


cdef bint may_share(const Op* op) noexcept nogil:
    cdef bint is_fused = op.op != SKIFF_COPY or op.local_type
    if op.kernel != NULL or not (suits_segments(&op.local) and suits_segments(&op.remote)):
        return False
    if op.endpoint.link.transport.start != NULL:
        return is_fused or not (op.target.native and is_large(op))
    # The window's owner opens the source of such a write by its one IPC handle.
    return not (is_fused and op.kind == SKIFF_WRITE and op.local.device != NULL
                and op.target.ipc_key != NULL)


cdef Key key_of(const Op* op) noexcept nogil:
    cdef const RemoteWindow* window = op.target
    cdef Key key
    memset(&key, 0, sizeof(key))
    key.stage = 2 if op.flags & SKIFF_NOTIFY else op.kind == SKIFF_READ
    key.is_alone = key.stage == 2 or not may_share(op)
    if key.is_alone:
        return key
    if op.op != SKIFF_COPY or op.local_type:
        key.operation = (op.flags & SKIFF_SCALED) << 24 | op.op << 16 | op.type << 8 | op.local_type
        key.scale = op.operand.u64 if op.flags & SKIFF_SCALED else 0
    key.device, key.buffer = <uint64_t>op.local.device, <uint64_t>op.local.buffer
    key.stream = <uint64_t>op.stream
    key.window_device, key.reach = window.info.device, reach_of(op)
    key.window_group = window.id if window.info.device >> 16 == SKIFF_OPENCL else window.stream
    if op.local.device != NULL or window.info.device:
        key.is_unaligned = (<uint64_t>op.local.base | span_block(&op.local) | span_block(&op.remote)
                            | (op.offset - window.info.offset)) % DEVICE_ALIGNMENT != 0
    return key


cdef int compare_keyed(const void* left, const void* right) noexcept nogil:
    """Those with equal keys stay in order, since the op's address comes last."""
    cdef const uint64_t* one = <const uint64_t*>left
    cdef const uint64_t* other = <const uint64_t*>right
    cdef size_t at = 0
    while at + 1 < sizeof(Keyed) // sizeof(uint64_t) and one[at] == other[at]:
        at += 1
    return (one[at] > other[at]) - (one[at] < other[at])


cdef size_t count_sharers(const Keyed* first, const Keyed* end, uint64_t* segments) noexcept nogil:
    """How many transfers the next op takes. `segments` gets its local and its remote count."""
    cdef const Keyed* keyed = first
    segments[0] = segments[1] = 0
    if first.key.is_alone:
        return 1
    while (keyed != end and memcmp(&keyed.key, &first.key, sizeof(Key)) == 0
           and segments[0] + block_count(&keyed.op.local) <= MAX_SEGMENTS
           and segments[1] + block_count(&keyed.op.remote) <= MAX_SEGMENTS):
        segments[0] += block_count(&keyed.op.local)
        segments[1] += block_count(&keyed.op.remote)
        keyed += 1
    return keyed - first


cdef Layout* layout_new(uint64_t segments) noexcept nogil:
    cdef Layout* layout = <Layout*>malloc(sizeof(Layout) + segments * sizeof(Segment))
    if layout != NULL:
        layout[0] = Layout(0, VECTORED, 0)
    return layout


cdef uint64_t append_blocks(Layout* layout, const Span* span, int64_t shift) noexcept nogil:
    """Returns the layout's new length."""
    cdef uint64_t begin = segment_position(layout, layout.start_count)
    cdef uint64_t position = 0
    cdef size_t at
    if span.layout != NULL and span.layout.ndim == 0:  # spares span_row's divisions
        for at in range(span.layout.start_count):
            position += span.layout.block
            segments_of(layout)[layout.start_count + at] = Segment(
                <int64_t>span.base + starts_of(span.layout)[at] + shift, begin + position)
        layout.start_count += span.layout.start_count
    while position < span.length:
        row = span_row(span, position, span.length - position)
        for _ in range(row.count):
            position += row.size
            segments_of(layout)[layout.start_count] = Segment(<int64_t>row.start + shift,
                                                              begin + position)
            layout.start_count += 1
            row.start += row.stride
    layout.block = (begin + position) // layout.start_count
    return begin + position


cdef void append_transfer(Op* step, const Op* op) noexcept nogil:
    cdef Vectored* vectored = step.vectored
    cdef size_t count = vectored.window_count
    step.local.length = append_blocks(vectored.local, &op.local, 0)
    step.remote.length = append_blocks(vectored.remote, &op.remote, op.offset - step.offset)
    if count == 0 or vectored.windows[count - 1] != op.target:
        vectored.windows[count], vectored.window_ids[count] = <RemoteWindow*>op.target, op.target.id
        vectored.window_count += 1


cdef int make_vectored(Op* step, const Keyed* sharers, size_t count,
                       const uint64_t* segments) noexcept nogil:
    """Discard the step even if this fails."""
    cdef Vectored* vectored = <Vectored*>calloc(1, sizeof(Vectored))
    cdef size_t at
    step[0] = sharers.op[0]
    step.vectored, step.local.layout, step.remote.layout = vectored, NULL, NULL
    if vectored == NULL:
        return fail_memory()
    vectored.references, vectored.checked_at = 1, step.endpoint.windows.remotes_closed
    vectored.local = step.local.layout = layout_new(segments[0])
    vectored.remote = step.remote.layout = layout_new(segments[1])
    vectored.windows = <RemoteWindow**>malloc(count * sizeof(RemoteWindow*))
    vectored.window_ids = <uint64_t*>malloc(count * sizeof(uint64_t))
    if (vectored.local == NULL or vectored.remote == NULL or vectored.windows == NULL
            or vectored.window_ids == NULL):
        return fail_memory()
    step.local.base, step.offset = NULL, step.target.info.offset
    for at in range(count):
        append_transfer(step, sharers[at].op)
    return 0


cdef int make_steps(BatchPlan* plan, const Keyed* keyed, const Keyed* end) noexcept nogil:
    cdef uint64_t segments[2]
    cdef const Keyed* counted = keyed
    cdef size_t count = 0
    cdef int result = 0
    while counted != end:
        counted += count_sharers(counted, end, segments)
        count += 1
    plan.steps = <Op*>malloc(max(count, 1u) * sizeof(Op))
    if plan.steps == NULL:
        return fail_memory()
    while keyed != end and result == 0:
        step, count = &plan.steps[plan.count], count_sharers(keyed, end, segments)
        result = (make_vectored(step, keyed, count, segments) if count > 1
                  else op_copy_prepared(step, keyed.op))
        if step.remote.length > 0 and (step.endpoint.link.immediate or is_large(step)):
            step.flags |= OP_IN_BATCH
        plan.count += 1
        keyed += count
    return result


cdef int fill_plan(BatchPlan* plan, const Batch* batch) noexcept nogil:
    cdef Keyed* keyed = <Keyed*>malloc((batch.count + 1) * sizeof(Keyed))
    cdef size_t at, count = 0
    if keyed == NULL:
        return fail_memory()
    for at in range(batch.count):
        if not batch.entries[at].is_repeat:
            keyed[count].op = &batch.entries[at].prepared
            keyed[count].key = key_of(keyed[count].op)
            count += 1
    qsort(keyed, count, sizeof(Keyed), compare_keyed)
    cdef int result = make_steps(plan, keyed, keyed + count)
    free(keyed)
    return result


cdef int find_windows(Batch* batch) noexcept nogil:
    cdef size_t at
    for at in range(batch.count):
        op = &batch.entries[at].prepared
        if remote_find(batch.endpoint, op.window_id, op.offset, &op.target) < 0:
            return fail(ESTALE, "the peer has closed the window of the batch's transfer %u",
                        batch.entries[at].number)
    return 0


cdef int batch_plan(Batch* batch) noexcept nogil:
    check_locked(batch.endpoint)
    if batch.plan != NULL:
        return 0
    cdef BatchPlan* plan = <BatchPlan*>calloc(1, sizeof(BatchPlan))
    if plan == NULL:
        return fail_memory()
    plan.references = 1
    cdef int result = find_windows(batch) or hazards_check(batch) or fill_plan(plan, batch)
    if result < 0:
        plan_drop(plan)
    else:
        batch.plan = plan
    return result


cdef void plan_drop(BatchPlan* plan) noexcept nogil:
    cdef size_t at
    if plan == NULL or atomic_add(&plan.references, -1) > 0:
        return
    for at in range(plan.count):
        op_discard(&plan.steps[at])
    free(plan.steps)
    free(plan)
