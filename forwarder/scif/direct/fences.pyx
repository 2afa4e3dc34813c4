"""Marks, waits and signals."""
from libc.errno cimport EAGAIN, EINTR, EINVAL, ENXIO, EPERM
from libc.stdint cimport uint64_t
from posix.types cimport off_t

from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport (
    SCIF_FENCE_INIT_PEER, SCIF_FENCE_INIT_SELF, SCIF_PROT_WRITE, SCIF_SIGNAL_LOCAL,
    SCIF_SIGNAL_REMOTE,
)
from forwarder.scif.base.syscall cimport translate
from forwarder.scif.core.endpoint cimport (
    DIRECT, MARK_SLOTS, Mark, Window, check_connected, run_fence,
)
from forwarder.scif.direct.windows cimport window_at
from pyx.includes.api cimport (
    SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_FOREVER, SKIFF_READ, SKIFF_SIGNAL, SKIFF_SILENT,
    SKIFF_UNBOUNDED, skiff_post, skiff_request, skiff_request_done, skiff_request_free,
    skiff_request_wait, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_set
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock, pthread_rwlock_unlock,
)


cdef enum:
    PEER_MARK = 1 << 30


cdef int post_silently(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil:
    transfer.flags |= SKIFF_SILENT
    cdef int result = skiff_post(endpoint.link, transfer, NULL)
    if result == -EAGAIN:
        transfer.flags |= SKIFF_UNBOUNDED
        result = run_fence(endpoint, SKIFF_FENCE, 0) or skiff_post(endpoint.link, transfer, NULL)
    if transfer.kind == SKIFF_READ:
        atomic_publish(&endpoint.staging.awaits_reads, True)
    return result


cdef void finish_own_transfers(Endpoint* endpoint) noexcept nogil:
    if endpoint.way == DIRECT and atomic_get(&endpoint.linked):
        run_fence(endpoint, SKIFF_FENCE, 0)


cdef void finish_peer_transfers(Endpoint* endpoint) noexcept nogil:
    if atomic_get(&endpoint.window_count) > 0:
        run_fence(endpoint, SKIFF_FENCE_PEER, 0)


cdef void free_slot(Mark* slot) noexcept nogil:
    if slot.posted != NULL:
        skiff_request_free(slot.posted)
    slot[0] = Mark(number=0, posted=NULL)


cdef inline int fence_kind(int mark) noexcept nogil:
    return SKIFF_FENCE_PEER if mark & PEER_MARK else SKIFF_FENCE


cdef int place_mark(Endpoint* endpoint, Order* order) noexcept nogil:
    # Marks are never released, so only a few have a posted fence. A wait on any other makes a new
    # fence, which covers at least as much.
    cdef skiff_transfer fence
    cdef skiff_request* posted = NULL
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    if order.flags != SCIF_FENCE_INIT_SELF and order.flags != SCIF_FENCE_INIT_PEER:
        return -EINVAL
    pthread_mutex_lock(&endpoint.lock)
    endpoint.last_mark = endpoint.last_mark % (PEER_MARK - 1) + 1
    cdef int mark = endpoint.last_mark | (PEER_MARK if order.flags == SCIF_FENCE_INIT_PEER else 0)
    order.values[0] = mark
    cdef Mark* slot = &endpoint.marks[mark % MARK_SLOTS]
    if slot.posted == NULL or skiff_request_done(slot.posted):
        free_slot(slot)
        transfer_init(&fence, fence_kind(mark))
        fence.flags = SKIFF_UNBOUNDED
        result = skiff_post(endpoint.link, &fence, &posted)
        if result == 0:
            slot[0] = Mark(number=mark, posted=posted)
    pthread_mutex_unlock(&endpoint.lock)
    return translate(result)


cdef int await_mark(Endpoint* endpoint, int mark) noexcept nogil:
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    if mark <= 0:
        return -EINVAL
    cdef Mark* slot = &endpoint.marks[mark % MARK_SLOTS]
    pthread_mutex_lock(&endpoint.lock)
    cdef Mark taken = slot[0]
    if taken.number == mark:
        slot[0] = Mark(number=0, posted=NULL)
    pthread_mutex_unlock(&endpoint.lock)
    if taken.number != mark:
        result = run_fence(endpoint, fence_kind(mark), 0)
    elif taken.posted != NULL:
        result = -EINTR
        while result == -EINTR:
            result = skiff_request_wait(taken.posted, SKIFF_FOREVER)
        free_slot(&taken)
    return translate(min(result, 0))


cdef int aim_locally(Endpoint* endpoint, skiff_transfer* fence, uint64_t offset,
                     uint64_t value) noexcept nogil:
    cdef Window* window = window_at(endpoint, offset)
    if window == NULL or offset - window.offset > window.length - sizeof(value):
        return -ENXIO
    if not window.protection & SCIF_PROT_WRITE:
        return -EPERM
    fence.local = window.pages.memory + (offset - window.offset)
    fence.expected.u64 = value
    return 0


cdef void aim_remotely(skiff_transfer* transfer, uint64_t offset, uint64_t value) noexcept nogil:
    transfer.offset = offset
    transfer.length = sizeof(value)
    transfer.operand.u64 = value


cdef struct Store:
    bint wanted
    off_t offset
    uint64_t value


cdef inline bint misaligned(Store store) noexcept nogil:
    return store.wanted and store.offset % 4 != 0


cdef int signal_after_ours(Endpoint* endpoint, Store here, Store there) noexcept nogil:
    cdef skiff_transfer transfer
    cdef int result = 0
    if here.wanted:
        transfer_init(&transfer, SKIFF_FENCE)
        result = (aim_locally(endpoint, &transfer, here.offset, here.value)
                  or post_silently(endpoint, &transfer))
    if result == 0 and there.wanted:
        transfer_init(&transfer, SKIFF_SIGNAL)
        aim_remotely(&transfer, there.offset, there.value)
        result = post_silently(endpoint, &transfer)
    return result


cdef int signal_after_theirs(Endpoint* endpoint, Store here, Store there) noexcept nogil:
    cdef skiff_transfer fence
    cdef int result = 0
    transfer_init(&fence, SKIFF_FENCE_PEER)
    if here.wanted:
        result = aim_locally(endpoint, &fence, here.offset, here.value)
    if there.wanted:
        aim_remotely(&fence, there.offset, there.value)
    if result == 0:
        result = post_silently(endpoint, &fence)
    if result == 0 and here.wanted:
        atomic_set(&endpoint.peer_signals, True)
    return -ENXIO if result == -EPERM else result


cdef int place_signal(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef int flags = order.flags
    cdef Store here = Store(flags & SCIF_SIGNAL_LOCAL, order.local, order.values[0])
    cdef Store there = Store(flags & SCIF_SIGNAL_REMOTE, order.remote, order.values[1])
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    cdef int initiator = flags & ~(SCIF_SIGNAL_LOCAL | SCIF_SIGNAL_REMOTE)
    if initiator == SCIF_FENCE_INIT_PEER:  # Intel's drivers read the flags from the peer's side
        here.wanted, there.wanted = there.wanted, here.wanted
    elif initiator != SCIF_FENCE_INIT_SELF:
        return -EINVAL
    if initiator == flags or misaligned(here) or misaligned(there):
        return -EINVAL
    pthread_rwlock_rdlock(&endpoint.window_lock)
    if initiator == SCIF_FENCE_INIT_SELF:
        result = signal_after_ours(endpoint, here, there)
    else:
        result = signal_after_theirs(endpoint, here, there)
    pthread_rwlock_unlock(&endpoint.window_lock)
    return translate(result)
