"""Counts the references to endpoints, listeners and windows, and frees each after the last."""
from libc.errno cimport EINVAL
from libc.stdlib cimport free

from pyx.base.errors cimport fail
from pyx.base.fork cimport check_generation
from pyx.base.system cimport live
from pyx.engine.core.endpoint cimport peer_bytes_add
from pyx.engine.core.failure cimport failure_discard
from pyx.engine.core.tags cimport notifications_close
from pyx.engine.core.upcalls cimport endpoint_free
from pyx.engine.core.window_table cimport window_table_clear
from pyx.includes.api cimport skiff_settings_free
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace, atomic_set
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.threads cimport futex_wake
from pyx.memory.devices cimport ipc_close
from pyx.memory.host cimport allocation_drop

cdef uint64_t revocations


cdef Endpoint* endpoint_hold(Endpoint* ep) noexcept nogil:
    atomic_add(&ep.references, 1)
    return ep


cdef bint endpoint_hold_unless_freed(Endpoint* ep) noexcept nogil:
    cdef int count = atomic_get(&ep.references)
    while count > 0 and not atomic_replace(&ep.references, count, count + 1):
        count = atomic_get(&ep.references)
    return count > 0


cdef void endpoint_drop(Endpoint* ep) noexcept nogil:
    if unlikely(atomic_add(&ep.references, -1) == 0):
        endpoint_free(ep)


cdef Listener* listener_hold(Listener* listener) noexcept nogil:
    atomic_add(&listener.references, 1)
    return listener


cdef void listener_drop(Listener* listener) noexcept nogil:
    if atomic_add(&listener.references, -1) == 0:
        window_table_clear(&listener.windows)
        skiff_settings_free(listener.settings)
        free(listener)
        atomic_add(&live().listeners, -1)


cdef Window* window_hold(Window* window) noexcept nogil:
    atomic_add(&window.holds, 1)
    return window


cdef void count_release(Releases* releases) noexcept nogil:
    if atomic_add(&releases.pending, -1) == 0:
        futex_wake(&releases.pending)


cdef void window_drop(Window* window) noexcept nogil:
    if atomic_add(&window.holds, -1) > 0:
        return
    if window.allocation != NULL:
        allocation_drop(window.allocation)
    if window.release != NULL:
        window.release(window.context)
    atomic_add(&live().windows, -1)
    count_release(&window.releases)
    if window.endpoint != NULL:
        count_release(&window.endpoint.releases)
    if window.listener != NULL:
        count_release(&window.listener.releases)
    window_unreference(window)


cdef void window_unreference(Window* window) noexcept nogil:
    if atomic_add(&window.references, -1) > 0:
        return
    if window.endpoint != NULL:
        endpoint_drop(window.endpoint)
    if window.listener != NULL:
        listener_drop(window.listener)
    notifications_close(&window.notifications)
    failure_discard(window.wait_failure)
    free(window.members)
    free(window.announcement)
    free(window.no_ipc_reason)
    free(window)


cdef void window_revoke(Window* window) noexcept nogil:
    atomic_set(&window.revoked, True)
    atomic_add(&revocations, 1)


cdef uint64_t revocation_count() noexcept nogil:
    return atomic_get(&revocations)


cdef bint window_is_revoked(const Window* window) noexcept nogil:
    cdef size_t at
    if likely(window.members == NULL) or window.revocations == revocation_count():
        return atomic_get(&window.revoked)
    for at in range(window.member_count):
        if atomic_get(&window.members[at].revoked):
            return True
    return False


cdef void window_set_endpoint(Window* window, Endpoint* ep) noexcept nogil:
    window.endpoint = endpoint_hold(ep)
    atomic_add(&ep.releases.pending, 1)


cdef void window_set_listener(Window* window, Listener* listener) noexcept nogil:
    window.listener = listener_hold(listener)
    atomic_add(&listener.releases.pending, 1)


cdef void releases_postpone(Releases* releases, int64_t due) noexcept nogil:
    cdef int64_t earlier = atomic_get(&releases.due)
    while earlier < due and not atomic_replace(&releases.due, earlier, due):
        earlier = atomic_get(&releases.due)


cdef int listener_check(const Listener* listener) noexcept nogil:
    if listener == NULL:
        return fail(EINVAL, "the listener is NULL")
    return check_generation(listener.generation)


cdef int window_check(const Window* window) noexcept nogil:
    if window == NULL:
        return fail(EINVAL, "the window is NULL")
    return check_generation(window.generation)


cdef bint remote_close_ipc(RemoteWindow* remote) noexcept nogil:
    """True if a mapping has yet to be undone."""
    cdef bint was_last = False
    while remote.opened_count > 0:
        remote.opened_count -= 1
        was_last |= ipc_close(&remote.opened[remote.opened_count], False)
    free(remote.opened)
    remote.opened = NULL
    return was_last


cdef void remote_free(Endpoint* ep, RemoteWindow* remote) noexcept nogil:
    if remote.mapped != NULL or remote.native:
        ep.link.transport.detach(ep.link.handle, remote.mapped, remote.native, remote.info.length)
    remote_close_ipc(remote)
    peer_bytes_add(ep, -remote.peer_bytes)
    free(remote.announcement)
    free(remote.reason)
    free(remote)
    atomic_add(&live().remote_windows, -1)
