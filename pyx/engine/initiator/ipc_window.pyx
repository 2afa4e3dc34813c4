"""Opens the peer's CUDA windows, and closes each before the peer may free its memory."""
from libc.errno cimport EPERM
from libc.stdint cimport uint64_t
from libc.stdlib cimport realloc

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.engine.core.blocking cimport pool_thread_done, pool_thread_start
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_pop, op_push, queue_finish
from pyx.engine.core.references cimport remote_close_ipc
from pyx.engine.core.types cimport Queue, queue_pop, queue_push
from pyx.engine.core.wakeup cimport progress_wake
from pyx.engine.initiator.enqueued_list cimport enqueued_copies_revoke
from pyx.engine.window.remote cimport remote_refuse_native
from pyx.includes.api cimport SKIFF_CUDA
from pyx.memory.devices cimport ipc_choose_device, ipc_close, ipc_open, ipc_unmap_closed
from pyx.memory.memory_ops cimport Address


cdef int append_opened(RemoteWindow* window, Device* device) noexcept nogil:
    cdef uint64_t before, after
    cdef Address* opened = <Address*>realloc(window.opened,
                                             (window.opened_count + 1) * sizeof(Address))
    if opened == NULL:
        return fail_memory()
    window.opened = opened
    opened += window.opened_count
    cdef int result = ipc_open(window.ipc_key, device, opened, &before, &after)
    if result == 0 and after < window.info.length:
        ipc_close(opened, False)
        return fail(EPERM, "the shared memory is smaller than the window")
    window.opened_count += result == 0
    return result


cdef int open_on(RemoteWindow* window, Device* device) noexcept nogil:
    cdef unsigned at = 0
    # This process's own memory has one address, whichever GPU asks.
    while at < window.opened_count and window.opened[at].device != device and not window.is_ours:
        at += 1
    if at == window.opened_count and append_opened(window, device) < 0:
        return -EPERM
    window.opened[0], window.opened[at] = window.opened[at], window.opened[0]
    return 0


cdef bint ipc_window_open(RemoteWindow* window, Device* device) noexcept nogil:
    cdef int result = 0
    if window.ipc_key == NULL or (device != NULL and device.ops.code != SKIFF_CUDA):
        return False
    if device == NULL and window.host_copier == NULL:
        result = ipc_choose_device(window.ipc_key, &window.host_copier)
    result = result or open_on(window, device if device != NULL else window.host_copier)
    if result < 0:
        window.ipc_key = NULL
        fail(EPERM, "cuda-ipc is not used, because %s", last_error())
        remote_refuse_native(window)
    return result == 0


cdef void release_after_unmapping(void* endpoint, int unused) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Queue releases
    endpoint_lock(ep)
    while ep.initiator.deferred_releases.head != NULL:
        releases, ep.initiator.deferred_releases.head = ep.initiator.deferred_releases, NULL
        endpoint_unlock(ep)
        ipc_unmap_closed()
        endpoint_lock(ep)
        if ep.error:
            queue_finish(&releases, -ep.error)
        while releases.head != NULL:
            op_push(ep, queue_pop(&releases))
        progress_wake(ep)
    ep.initiator.is_unmapping = False
    pool_thread_done(ep)


cdef bint ipc_window_defer_release(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    enqueued_copies_revoke(ep)
    if not remote_close_ipc(ep.ops.queue.head.target):
        return False
    if not ep.initiator.is_unmapping:
        ep.initiator.is_unmapping = pool_thread_start(ep, release_after_unmapping, ep, 0) == 0
    if not ep.initiator.is_unmapping:
        ipc_unmap_closed()
        return False
    queue_push(&ep.initiator.deferred_releases, op_pop(ep))
    return True
