"""skiff.h's calls that build a batch."""
from libc.errno cimport EINVAL
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.base.fork cimport current_generation
from pyx.base.system cimport live
from pyx.engine.batch.plan cimport plan_drop
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport endpoint_enter, endpoint_unlock
from pyx.engine.core.op cimport op_copy_prepared, op_discard
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Batch, BatchEntry, Endpoint, Op
from pyx.engine.submit.prepare cimport op_check, op_prepare
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_BATCH, SKIFF_MAX_BATCH, SKIFF_NOTIFY, SKIFF_READ, SKIFF_TAGGED,
    SKIFF_WRITE, skiff_batch, skiff_endpoint, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add


cdef public int skiff_batch_new(skiff_endpoint* endpoint, skiff_batch** out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep) if out != NULL else fail(EINVAL, "the batch needs a place")
    if result < 0:
        return result
    endpoint_unlock(ep)
    cdef Batch* batch = <Batch*>calloc(1, sizeof(Batch))
    if batch == NULL:
        return fail_memory()
    batch.endpoint = endpoint_hold(ep)
    atomic_add(&live().chains, 1)
    out[0] = <skiff_batch*>batch
    return 0


cdef int reserve(Batch* batch, uint64_t transfers, size_t entries) noexcept nogil:
    """Makes room for more, which outdates the plan."""
    if batch.transfers + transfers > <uint64_t>SKIFF_MAX_BATCH:
        return fail(EINVAL, "a batch may have %d transfers; split it", SKIFF_MAX_BATCH)
    plan_drop(batch.plan)
    batch.plan = NULL
    if batch.count + entries <= batch.capacity:
        return 0
    cdef size_t capacity = max(batch.count + entries, 2 * batch.capacity)
    cdef void* larger = realloc(batch.entries, capacity * sizeof(BatchEntry))
    if larger == NULL:
        return fail_memory()
    batch.entries, batch.capacity = <BatchEntry*>larger, capacity
    return 0


cdef Op* next_entry(Batch* batch, uint32_t number) noexcept nogil:
    cdef BatchEntry* entry = &batch.entries[batch.count]
    entry.number, entry.is_repeat = batch.transfers + number, False
    batch.count += 1
    return &entry.prepared


cdef void truncate(Batch* batch, size_t count) noexcept nogil:
    while batch.count > count:
        batch.count -= 1
        op_discard(&batch.entries[batch.count].prepared)


cdef int add_batch(Batch* batch, const Batch* other) noexcept nogil:
    if other == NULL or other == batch or other.endpoint != batch.endpoint:
        return fail(EINVAL, "a batch can take only another batch of the same endpoint")
    cdef size_t at, before = batch.count
    cdef int result = reserve(batch, other.transfers, other.count)
    for at in range(other.count):
        result = result or op_copy_prepared(next_entry(batch, other.entries[at].number),
                                            &other.entries[at].prepared)
    if result < 0:
        truncate(batch, before)
    else:
        batch.transfers += other.transfers
    return result


cdef void add_notification(Batch* batch, const Op* write) noexcept nogil:
    cdef Op* op = <Op*>memset(next_entry(batch, 1), 0, sizeof(Op))
    op.endpoint, op.kind = batch.endpoint, SKIFF_WRITE
    op.flags, op.tag = write.flags & (SKIFF_NOTIFY | SKIFF_TAGGED), write.tag
    op.window_id, op.offset = write.window_id, write.target.info.offset


cdef int add_transfer(Batch* batch, const skiff_transfer* transfer) noexcept nogil:
    cdef Op op
    if transfer.kind != SKIFF_WRITE and transfer.kind != SKIFF_READ:
        return fail(EINVAL, "a batch takes only writes and reads")
    # Notifications alone do not count, so that a full batch can still have one.
    cdef bint counts = transfer.length > 0 or not transfer.flags & SKIFF_NOTIFY
    cdef int result = (op_prepare(&op, batch.endpoint, transfer) or op_check(&op)
                       or reserve(batch, counts, 2))
    if result == 0:
        op.window_id = op.target.id
        if op.flags & SKIFF_NOTIFY:
            add_notification(batch, &op)
        op.flags &= ~(SKIFF_NOTIFY | SKIFF_TAGGED | SKIFF_AWAITED)
    if result == 0 and op.remote.length > 0:
        next_entry(batch, 1)[0] = op
    else:
        op_discard(&op)
    batch.transfers += result == 0 and counts
    return result


cdef public int skiff_batch_add(skiff_batch* handle, const skiff_transfer* given) noexcept nogil:
    cdef Batch* batch = <Batch*>handle
    cdef skiff_transfer transfer
    if batch == NULL:
        return fail(EINVAL, "the batch is NULL")
    cdef int result = (struct_import(&transfer, sizeof(transfer), given)
                       or endpoint_enter(batch.endpoint))
    if result == 0:
        result = endpoint_error(batch.endpoint) or (
            add_batch(batch, <Batch*>transfer.batch) if transfer.kind == SKIFF_BATCH
            else add_transfer(batch, &transfer))
        endpoint_unlock(batch.endpoint)
    return result


cdef public void skiff_batch_free(skiff_batch* handle) noexcept nogil:
    cdef Batch* batch = <Batch*>handle
    if batch == NULL or batch.endpoint.generation != current_generation():
        return
    plan_drop(batch.plan)
    truncate(batch, 0)
    endpoint_drop(batch.endpoint)
    free(batch.entries)
    free(batch)
    atomic_add(&live().chains, -1)
