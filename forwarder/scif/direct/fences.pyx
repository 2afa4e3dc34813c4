"""scif_fence_mark, scif_fence_wait and scif_fence_signal on a direct endpoint."""
from libc.errno cimport EAGAIN, EINTR, EINVAL, ENXIO, EPERM
from libc.stdint cimport uint64_t
from posix.types cimport off_t

from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport (
    SCIF_FENCE_INIT_PEER, SCIF_FENCE_INIT_SELF, SCIF_PROT_WRITE, SCIF_SIGNAL_LOCAL,
    SCIF_SIGNAL_REMOTE,
)
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.core.endpoint cimport (
    DIRECT, MARK_SLOTS, Mark, Window, check_connected, run_fence,
)
from forwarder.scif.direct.windows cimport window_at
from pyx.includes.api cimport (
    SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_FOREVER, SKIFF_READ, SKIFF_SIGNAL, SKIFF_SILENT,
    SKIFF_UNBOUNDED, skiff_post, skiff_request, skiff_request_done, skiff_request_free,
    skiff_request_wait,
)
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_set
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock, pthread_rwlock_unlock,
)


cdef enum:
    PEER_MARK = 1 << 30


cdef int post_silent(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil:
    transfer.flags |= SKIFF_SILENT
    cdef int result = skiff_post(endpoint.link, transfer, NULL)
    if result == -EAGAIN:
        transfer.flags |= SKIFF_UNBOUNDED
        result = run_fence(endpoint, SKIFF_FENCE, 0) or skiff_post(endpoint.link, transfer, NULL)
    if transfer.kind == SKIFF_READ:
        atomic_publish(&endpoint.staging.reads_pending, True)
    return result


cdef void finish_own_transfers(Endpoint* endpoint) noexcept nogil:
    if endpoint.route == DIRECT and atomic_get(&endpoint.connected):
        run_fence(endpoint, SKIFF_FENCE, 0)


cdef void finish_peer_transfers(Endpoint* endpoint) noexcept nogil:
    if atomic_get(&endpoint.window_count) > 0:
        run_fence(endpoint, SKIFF_FENCE_PEER, 0)


cdef void free_slot(Mark* slot) noexcept nogil:
    skiff_request_free(slot.posted)
    slot[0] = Mark(number=0, posted=NULL)


cdef inline int fence_kind(int mark) noexcept nogil:
    return SKIFF_FENCE_PEER if mark & PEER_MARK else SKIFF_FENCE


cdef int fence_mark(Endpoint* endpoint, Request* req) noexcept nogil:
    # Marks are never released, so only a few have a posted fence. A wait on any other makes a new
    # fence, which covers at least as much.
    cdef skiff_transfer fence
    cdef skiff_request* posted = NULL
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    if req.flags != SCIF_FENCE_INIT_SELF and req.flags != SCIF_FENCE_INIT_PEER:
        return -EINVAL
    pthread_mutex_lock(&endpoint.lock)
    endpoint.last_mark = endpoint.last_mark % (PEER_MARK - 1) + 1
    cdef int mark = endpoint.last_mark | (PEER_MARK if req.flags == SCIF_FENCE_INIT_PEER else 0)
    req.values[0] = mark
    cdef Mark* slot = &endpoint.marks[mark % MARK_SLOTS]
    if slot.posted == NULL or skiff_request_done(slot.posted):
        free_slot(slot)
        transfer_init(&fence, fence_kind(mark))
        fence.flags = SKIFF_UNBOUNDED
        result = skiff_post(endpoint.link, &fence, &posted)
        if result == 0:
            slot[0] = Mark(number=mark, posted=posted)
    pthread_mutex_unlock(&endpoint.lock)
    return to_scif_error(result)


cdef int fence_wait(Endpoint* endpoint, int mark) noexcept nogil:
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
    return to_scif_error(min(result, 0))


cdef int set_local_store(Endpoint* endpoint, skiff_transfer* fence, uint64_t offset,
                         uint64_t value) noexcept nogil:
    cdef Window* window = window_at(endpoint, offset)
    if window == NULL or offset - window.offset > window.length - sizeof(value):
        return -ENXIO
    if not window.protection & SCIF_PROT_WRITE:
        return -EPERM
    fence.local = window.pages.memory + (offset - window.offset)
    fence.expected.u64 = value
    return 0


cdef void set_remote_store(skiff_transfer* transfer, uint64_t offset,
                           uint64_t value) noexcept nogil:
    transfer.offset = offset
    transfer.length = sizeof(value)
    transfer.operand.u64 = value


cdef struct SignalStore:
    bint wanted
    off_t offset
    uint64_t value


cdef inline bint misaligned(SignalStore store) noexcept nogil:
    return store.wanted and store.offset % 4 != 0


cdef int signal_after_self(Endpoint* endpoint, SignalStore local_store,
                           SignalStore remote_store) noexcept nogil:
    cdef skiff_transfer transfer
    cdef int result = 0
    if local_store.wanted:
        transfer_init(&transfer, SKIFF_FENCE)
        result = (set_local_store(endpoint, &transfer, local_store.offset, local_store.value)
                  or post_silent(endpoint, &transfer))
    if result == 0 and remote_store.wanted:
        transfer_init(&transfer, SKIFF_SIGNAL)
        set_remote_store(&transfer, remote_store.offset, remote_store.value)
        result = post_silent(endpoint, &transfer)
    return result


cdef int signal_after_peer(Endpoint* endpoint, SignalStore local_store,
                           SignalStore remote_store) noexcept nogil:
    cdef skiff_transfer fence
    cdef int result = 0
    transfer_init(&fence, SKIFF_FENCE_PEER)
    if local_store.wanted:
        result = set_local_store(endpoint, &fence, local_store.offset, local_store.value)
    if remote_store.wanted:
        set_remote_store(&fence, remote_store.offset, remote_store.value)
    if result == 0:
        result = post_silent(endpoint, &fence)
    if result == 0 and local_store.wanted:
        atomic_set(&endpoint.peer_signal_pending, True)
    return -ENXIO if result == -EPERM else result


cdef int fence_signal(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef int flags = req.flags
    cdef SignalStore local_store = SignalStore(flags & SCIF_SIGNAL_LOCAL, req.local, req.values[0])
    cdef SignalStore remote_store = SignalStore(flags & SCIF_SIGNAL_REMOTE, req.remote,
                                                req.values[1])
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    cdef int initiator = flags & ~(SCIF_SIGNAL_LOCAL | SCIF_SIGNAL_REMOTE)
    if initiator == SCIF_FENCE_INIT_PEER:  # Intel's drivers read the flags from the peer's side
        local_store.wanted, remote_store.wanted = remote_store.wanted, local_store.wanted
    elif initiator != SCIF_FENCE_INIT_SELF:
        return -EINVAL
    if initiator == flags or misaligned(local_store) or misaligned(remote_store):
        return -EINVAL
    pthread_rwlock_rdlock(&endpoint.window_lock)
    if initiator == SCIF_FENCE_INIT_SELF:
        result = signal_after_self(endpoint, local_store, remote_store)
    else:
        result = signal_after_peer(endpoint, local_store, remote_store)
    pthread_rwlock_unlock(&endpoint.window_lock)
    return to_scif_error(result)
