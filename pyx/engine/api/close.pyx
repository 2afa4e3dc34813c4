"""Closes an endpoint or a window.

A close runs in steps, so that a caller can pause between them. An endpoint is flushed, so that
nothing it has sent is lost, and then disconnected. A window is deregistered from its peers. Both
then wait until the peers have released the memory.
"""
from libc.errno cimport EBADF, EHOSTDOWN, EINTR, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_wait, last_error
from pyx.base.fork cimport current_generation
from pyx.base.system cimport deadline_after
from pyx.engine.api.release cimport (
    ReleaseScope, has_released, release_await, release_check, window_scope,
)
from pyx.engine.core.endpoint cimport CLOSE_GRACE, endpoint_changed, endpoint_set_error
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_lock, endpoint_unlock, listener_lock, listener_unlock,
)
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport endpoint_drop, window_drop, window_unreference
from pyx.engine.core.types cimport ENDPOINT_RELEASED, Listener, Op
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport window_table_remove
from pyx.engine.core.wire cimport FRAME_DEREGISTER
from pyx.engine.initiator.messages cimport mailbox_clear
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.submit.flush cimport check_completions, flush_step
from pyx.includes.api cimport SKIFF_FOREVER, skiff_endpoint, skiff_window
from pyx.includes.atomic cimport atomic_get, atomic_swap
from pyx.includes.closing_api cimport (
    CLOSING_AWAITS_RELEASE, CLOSING_BEGINS, CLOSING_DISCONNECTS, CLOSING_INTERRUPTED,
    CLOSING_PAUSED,
)
from pyx.includes.threads cimport futex_wait, now


cdef Closing closing_within(double timeout) noexcept nogil:
    """The state of a close that has not begun."""
    cdef Closing closing
    memset(&closing, 0, sizeof(closing))
    closing.deadline, closing.pause = deadline_after(timeout), INFINITY
    return closing


cdef int close_in_steps(CloseStep step, void* handle, double timeout) noexcept nogil:
    """Runs a close to its end, through pauses and signals."""
    cdef Closing closing = closing_within(timeout)
    cdef int result = CLOSING_PAUSED
    while result > 0:
        result = step(handle, &closing)
    return result


cdef void endpoint_disconnect(Endpoint* ep) noexcept nogil:
    """Ends the endpoint at once, and discards the messages that it has received."""
    endpoint_lock(ep)
    endpoint_fail(ep, EBADF)
    endpoint_set_error(ep, EBADF)  # requests that failed earlier keep their reason
    mailbox_clear(ep)
    endpoint_changed(ep)
    endpoint_unlock(ep)


cdef int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil:
    """Waits briefly for the peer to hang up too, so that a close usually leaves nothing behind."""
    cdef double limit = min(closing.deadline, closing.since + CLOSE_GRACE)
    cdef int state = atomic_get(&ep.state)
    while state != ENDPOINT_RELEASED and atomic_get(&ep.hangup) != EHOSTDOWN:
        if futex_wait(&ep.state, state, min(limit, closing.pause)) == -ETIMEDOUT:
            return CLOSING_PAUSED if closing.pause < limit else 0
        state = atomic_get(&ep.state)
    return 0


cdef void disconnect(Endpoint* ep, Closing* closing) noexcept nogil:
    endpoint_disconnect(ep)
    if closing.was_open and ep.ops.silent_error and not closing.result:
        closing.result = -ep.ops.silent_error
        snprintf(closing.reason, sizeof(closing.reason), "a posted transfer did not finish")
    closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()


cdef int await_windows(Endpoint* ep, Closing* closing) noexcept nogil:
    cdef double deadline = closing.deadline
    if closing.implicit:
        return 0
    if not ep.windows.exposed:  # only our own threads can still hold a window
        deadline = max(deadline, closing.since + CLOSE_GRACE)
    return release_await(ReleaseScope(NULL, NULL, ep), closing, deadline)


cdef public int skiff_close_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation():
        return 0
    cdef int result = flush_step(ep, closing)
    if closing.stage == CLOSING_DISCONNECTS:
        disconnect(ep, closing)
    result = result or await_windows(ep, closing)
    if result == 0 and closing.was_open:
        result = endpoint_await_release(ep, closing)
    if result > 0 or closing.result == 0:
        return result
    if result < 0:
        return fail(-result, "%s. Also: %s", last_error(), closing.reason)
    return fail(-closing.result, "%s", closing.reason)


cdef public int skiff_shutdown(skiff_endpoint* endpoint, double timeout) noexcept nogil:
    return close_in_steps(<CloseStep>skiff_close_step, endpoint, timeout)


cdef public int skiff_close(skiff_endpoint* endpoint) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result
    if ep == NULL or ep.generation != current_generation():
        return 0
    if atomic_get(&ep.error) == EBADF:
        result = release_check(ReleaseScope(NULL, NULL, ep))
    else:
        result = skiff_shutdown(endpoint, SKIFF_FOREVER)
        endpoint_lock(ep)
        result = result or check_completions(ep)
        endpoint_unlock(ep)
    endpoint_drop(ep)
    return result


cdef void deregister_from(Endpoint* ep, Window* window) noexcept nogil:
    endpoint_lock(ep)
    cdef Op* op = NULL if has_released(ep, window) else op_enqueue(ep, FRAME_DEREGISTER)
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
