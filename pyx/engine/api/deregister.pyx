"""Tells every peer that windows are closing, without waiting for any."""
from libc.errno cimport EINVAL

from pyx.base.errors cimport fail
from pyx.base.fork cimport current_generation
from pyx.engine.api.close cimport has_released
from pyx.engine.core.endpoint cimport endpoint_changed
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_lock, endpoint_unlock, listener_lock, listener_unlock,
)
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport window_drop
from pyx.engine.core.tags cimport notifications_close
from pyx.engine.core.types cimport Endpoint, Op
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport window_table_nth, window_table_remove
from pyx.engine.core.wire cimport FRAME_DEREGISTER
from pyx.engine.progress.progress cimport send_and_release
from pyx.includes.api cimport skiff_window
from pyx.includes.atomic cimport atomic_swap


cdef Window* begin_closing(Window* window, Window* others) noexcept nogil:
    """Returns the list of the others, with this window too unless it was closing already."""
    if atomic_swap(&window.deregistered, True):
        return others
    notifications_close(&window.notifications)
    window.next_deregistered = others
    return window


cdef void tell_peer(Endpoint* ep, Window* window) noexcept nogil:
    """All frames are queued before one is sent, so that the peer sees the windows go at once."""
    cdef Op* op
    endpoint_lock(ep)
    while window != NULL:
        op = NULL if has_released(ep, window) else op_enqueue(ep, FRAME_DEREGISTER)
        if op != NULL:
            op.offset = window.info.offset
        window = window.next_deregistered
    if not ep.error:
        send_and_release(ep)
    endpoint_changed(ep)
    endpoint_unlock(ep)


cdef void deregister_list(Window* window) noexcept nogil:
    if window == NULL:
        return
    cdef Listener* listener = window.listener
    if listener == NULL:
        tell_peer(window.endpoint, window)
        return
    check_listener_locked(listener)
    cdef Endpoint* ep = listener.first
    while ep != NULL:
        tell_peer(ep, window)
        ep = ep.conn.next
    waitq_wake(&listener.waitq)
    while window != NULL:
        closing, window = window, window.next_deregistered
        window_table_remove(&listener.windows, &closing.info)
        window_drop(closing)


cdef void window_deregister(Window* window) noexcept nogil:
    deregister_list(begin_closing(window, NULL))


cdef void listener_deregister_all(Listener* listener) noexcept nogil:
    cdef Window* first = NULL
    cdef size_t at
    for at in range(listener.windows.count):
        first = begin_closing(<Window*>window_table_nth(&listener.windows, at), first)
    deregister_list(first)


cdef public int skiff_window_withdraw_all(skiff_window* const* handles,
                                          size_t count) noexcept nogil:
    cdef Window** windows = <Window**>handles
    cdef Window* first = NULL
    cdef size_t at
    if windows == NULL or count == 0:
        return fail(EINVAL, "the windows are NULL") if count else 0
    for at in range(count):
        if (windows[at] == NULL or windows[at].listener != windows[0].listener
                or windows[at].endpoint != windows[0].endpoint):
            return fail(EINVAL, "windows that close together must have one owner")
    if windows[0].generation != current_generation():
        return 0
    cdef Listener* listener = windows[0].listener
    if listener != NULL:
        listener_lock(listener)
    for at in range(count):
        first = begin_closing(windows[at], first)
    deregister_list(first)
    if listener != NULL:
        listener_unlock(listener)
    return 0
