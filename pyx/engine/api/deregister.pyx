"""Deregisters a window: tells its peers, and waits until they have released it."""
from libc.errno cimport EBADF, EINTR
from libc.math cimport INFINITY

from pyx.base.errors cimport fail_wait
from pyx.base.fork cimport current_generation
from pyx.engine.api.close cimport CloseStep, close_in_steps, closing_within
from pyx.engine.api.release cimport ReleaseScope, release_await, release_check
from pyx.engine.core.endpoint cimport endpoint_changed
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_lock, endpoint_unlock, listener_lock, listener_unlock,
)
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport window_drop, window_unreference
from pyx.engine.core.types cimport Endpoint, Listener, Op
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport window_table_at, window_table_remove
from pyx.engine.core.wire cimport FRAME_DEREGISTER
from pyx.engine.progress.progress cimport send_and_release
from pyx.includes.api cimport SKIFF_FOREVER, skiff_window
from pyx.includes.atomic cimport atomic_get, atomic_swap
from pyx.includes.closing_api cimport (
    CLOSING_AWAITS_RELEASE, CLOSING_BEGINS, CLOSING_INTERRUPTED, CLOSING_PAUSED, Closing,
)
from pyx.includes.threads cimport now


cdef void deregister_from(Endpoint* ep, Window* window) noexcept nogil:
    cdef Op* op = NULL
    endpoint_lock(ep)
    if not ep.error and window_table_at(&ep.windows.local, window.info.offset) == &window.info:
        op = op_enqueue(ep, FRAME_DEREGISTER)
    if op != NULL:
        op.offset = window.info.offset
        send_and_release(ep)
    endpoint_changed(ep)
    endpoint_unlock(ep)


cdef void window_deregister(Window* window) noexcept nogil:
    """Tells every peer, without waiting for any."""
    cdef Listener* listener = window.listener
    cdef Endpoint* ep
    if atomic_swap(&window.deregistered, True):
        return
    if listener == NULL:
        deregister_from(window.endpoint, window)
        return
    check_listener_locked(listener)
    window_table_remove(&listener.windows, &window.info)
    ep = listener.first
    while ep != NULL:
        deregister_from(ep, window)
        ep = ep.conn.next
    waitq_wake(&listener.waitq)
    window_drop(window)


cdef inline ReleaseScope window_scope(Window* window) noexcept nogil:
    return ReleaseScope(window, window.listener, window.endpoint)


cdef public int skiff_window_close_step(skiff_window* handle, Closing* closing) noexcept nogil:
    cdef Window* window = <Window*>handle
    if window == NULL or window.generation != current_generation():
        return 0
    if closing.stage == CLOSING_BEGINS:
        if window.listener != NULL:
            listener_lock(window.listener)
        window_deregister(window)
        if window.listener != NULL:
            listener_unlock(window.listener)
        closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()
    return release_await(window_scope(window), closing, closing.deadline)


cdef public int skiff_window_withdraw(skiff_window* handle, double timeout) noexcept nogil:
    cdef Closing closing = closing_within(timeout)
    closing.pause, closing.deadline = closing.deadline, INFINITY  # a timeout revokes nothing
    cdef int result = skiff_window_close_step(handle, &closing)
    if result == CLOSING_INTERRUPTED:
        return fail_wait(-EINTR)
    return release_check(window_scope(<Window*>handle)) if result == CLOSING_PAUSED else result


cdef public int skiff_window_shutdown(skiff_window* handle, double timeout) noexcept nogil:
    return close_in_steps(<CloseStep>skiff_window_close_step, handle, timeout)


cdef public int skiff_window_close(skiff_window* handle) noexcept nogil:
    cdef Window* window = <Window*>handle
    if window == NULL or window.generation != current_generation():
        return 0
    cdef bint is_shut_down = (atomic_get(&window.deregistered)
                              or (window.endpoint != NULL
                                  and atomic_get(&window.endpoint.error) == EBADF))
    cdef int result = (release_check(window_scope(window)) if is_shut_down
                       else skiff_window_shutdown(handle, SKIFF_FOREVER))
    window_unreference(window)
    return result
