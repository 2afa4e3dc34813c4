"""Waits for a window's notifications."""
from libc.errno cimport ESTALE, ETIMEDOUT

from pyx.base.errors cimport fail, fail_wait
from pyx.base.system cimport deadline_after
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.failure cimport failure_take, wait_failure_of
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport (
    endpoint_drop, endpoint_hold, window_check, window_unreference,
)
from pyx.engine.core.tags cimport notification_try, notifications_unread, tag_free
from pyx.engine.core.types cimport Endpoint, Tag
from pyx.engine.core.waitqueue cimport waitq_prepare, waitq_sleep
from pyx.engine.progress.progress cimport drain_and_release, release_progress
from pyx.engine.progress.wait cimport poll_until, wait_until
from pyx.engine.target.lock_server cimport guard_take_notification, locks_grant
from pyx.includes.api cimport skiff_window
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.includes.likelihood cimport unlikely
from pyx.includes.threads cimport now

cdef struct Waiter:
    Window* window
    Guard* guard
    const int* stop
    bint taken
    Tag* tag


cdef bint is_done(Waiter* waiter) noexcept nogil:
    """Tries to take a notification. True if it has one, or if the wait must end without one."""
    cdef bint stopped = waiter.stop != NULL and atomic_get(waiter.stop)
    if waiter.taken or (stopped and waiter.guard == NULL):
        return True
    if notifications_unread(&waiter.window.notifications) > 0:
        waiter.taken = (guard_take_notification(waiter.window, waiter.guard, &waiter.tag)
                        if waiter.guard != NULL
                        else notification_try(&waiter.window.notifications, &waiter.tag))
    return waiter.taken or stopped or atomic_get(&waiter.window.deregistered)


cdef bint is_done_or_ended(Endpoint* ep, void* waiter) noexcept nogil:
    return is_done(<Waiter*>waiter) or ep.error


cdef int wait_on_endpoint(Endpoint* ep, Waiter* waiter, double deadline) noexcept nogil:
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_done_or_ended, waiter, deadline)
    if result == 0 and not is_done(waiter):
        result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef void poll_last_notifier(Listener* listener, Waiter* waiter, double deadline) noexcept nogil:
    """Polls the peer that notified last. The progress threads poll the others."""
    listener_lock(listener)
    cdef Endpoint* ep = <Endpoint*>atomic_get_pointer(&listener.last_notifier)
    if ep == NULL:
        ep = listener.last
    if ep != NULL:
        endpoint_hold(ep)
    listener_unlock(listener)
    if ep != NULL:
        endpoint_lock(ep)
        poll_until(ep, is_done_or_ended, waiter, deadline)
        release_progress(ep)
        endpoint_unlock(ep)
        endpoint_drop(ep)


cdef void listener_drain_rx(Listener* listener) noexcept nogil:
    """Reads the notifications that came without a wake-up, and arms the links for the next."""
    listener_lock(listener)
    cdef Endpoint* ep = listener.first
    while ep != NULL:
        if ep.link.immediate or ep.link.ordered or atomic_get(&ep.poll_mode.watched):
            endpoint_lock(ep)
            drain_and_release(ep)
            endpoint_unlock(ep)
        ep = ep.conn.next
    listener_unlock(listener)


cdef int wait_on_listener(Listener* listener, Waiter* waiter, double deadline) noexcept nogil:
    cdef int result = 0
    cdef int wakeups
    poll_last_notifier(listener, waiter, deadline)
    if is_done(waiter):
        return 0
    atomic_add(&listener.window_waiters, 1)
    listener_drain_rx(listener)
    while result == 0 and not is_done(waiter):
        if now() >= deadline:
            result = -ETIMEDOUT
        else:
            wakeups = waitq_prepare(&listener.waitq)
            result = waitq_sleep(&listener.waitq, wakeups, 0 if is_done(waiter) else deadline)
    atomic_add(&listener.window_waiters, -1)
    return 0 if is_done(waiter) else fail_wait(result)


cdef int notification_take(Window* window, Guard* guard, const int* stop, double deadline,
                           uint64_t* tag) noexcept nogil:
    """Waits for one. To end the wait, set `stop` and wake the wait queue of the window's owner."""
    cdef Waiter waiter = Waiter(window, guard, stop, False, NULL)
    cdef int result = 0
    if not atomic_get(&window.deregistered) and not is_done(&waiter):
        if window.listener != NULL:
            result = wait_on_listener(window.listener, &waiter, deadline)
        else:
            result = wait_on_endpoint(window.endpoint, &waiter, deadline)
    if waiter.taken and atomic_get_pointer(&window.guards) != NULL:
        locks_grant(NULL)
    if unlikely(waiter.tag != NULL):
        if tag != NULL:
            tag[0], result = waiter.tag.value, 1
        tag_free(waiter.tag)
    return result or (0 if waiter.taken else fail(ESTALE, "the window is closed"))


cdef public int skiff_window_wait(skiff_window* handle, double timeout) noexcept nogil:
    return skiff_window_wait_tag(handle, timeout, NULL)


cdef public int skiff_window_wait_tag(skiff_window* handle, double timeout,
                                      uint64_t* tag) noexcept nogil:
    cdef Window* window = <Window*>handle
    cdef int result = window_check(window)
    if result == 0 and unlikely(atomic_get_pointer(wait_failure_of(window)) != NULL):
        result = failure_take(wait_failure_of(window))
    if result == 0:
        atomic_add(&window.references, 1)
        result = notification_take(window, NULL, NULL, deadline_after(timeout), tag)
        window_unreference(window)
    return result
