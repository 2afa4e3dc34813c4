"""Waits for a window's notifications."""
from libc.errno cimport ESTALE, ETIMEDOUT

from pyx.base.errors cimport fail, fail_wait
from pyx.base.system cimport deadline_after
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport (
    endpoint_drop, endpoint_hold, window_check, window_unreference,
)
from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.waitqueue cimport waitq_prepare, waitq_sleep
from pyx.engine.progress.progress cimport drain_and_release, release_progress
from pyx.engine.progress.wait cimport poll_until, wait_until
from pyx.engine.target.lock_server cimport guarded_take, locks_grant
from pyx.engine.window.local cimport notification_try
from pyx.includes.api cimport skiff_window
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.includes.threads cimport now

cdef struct Claim:
    Window* window
    Guard* guard
    const int* stop
    bint taken


cdef bint is_over(Claim* claim) noexcept nogil:
    cdef bint stopped = claim.stop != NULL and atomic_get(claim.stop)
    if claim.taken or (stopped and claim.guard == NULL):
        return True
    if atomic_get(&claim.window.notifications) > 0:
        claim.taken = (guarded_take(claim.window, claim.guard) if claim.guard != NULL
                       else notification_try(claim.window))
    return claim.taken or stopped or atomic_get(&claim.window.deregistered)


cdef bint is_over_or_ended(Endpoint* ep, void* claim) noexcept nogil:
    return is_over(<Claim*>claim) or ep.error


cdef int wait_on_endpoint(Endpoint* ep, Claim* claim, double deadline) noexcept nogil:
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_over_or_ended, claim, deadline)
    if result == 0 and not is_over(claim):
        result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef void poll_likeliest(Listener* listener, Claim* claim, double deadline) noexcept nogil:
    """Polls the peer that notified last. Workers look after the others."""
    listener_lock(listener)
    cdef Endpoint* ep = <Endpoint*>atomic_get_pointer(&listener.last_notifier)
    if ep == NULL:
        ep = listener.last
    if ep != NULL:
        endpoint_hold(ep)
    listener_unlock(listener)
    if ep != NULL:
        endpoint_lock(ep)
        poll_until(ep, is_over_or_ended, claim, deadline)
        release_progress(ep)
        endpoint_unlock(ep)
        endpoint_drop(ep)


cdef void listener_drain_rx(Listener* listener) noexcept nogil:
    """Takes in the notifications that did not wake us, and asks to be woken by the next."""
    listener_lock(listener)
    cdef Endpoint* ep = listener.first
    while ep != NULL:
        if ep.link.immediate or ep.link.ordered or atomic_get(&ep.poll_mode.watched):
            endpoint_lock(ep)
            drain_and_release(ep)
            endpoint_unlock(ep)
        ep = ep.conn.next
    listener_unlock(listener)


cdef int wait_on_listener(Listener* listener, Claim* claim, double deadline) noexcept nogil:
    cdef int result = 0
    cdef int wakeups
    poll_likeliest(listener, claim, deadline)
    if is_over(claim):
        return 0
    atomic_add(&listener.window_waiters, 1)
    listener_drain_rx(listener)
    while result == 0 and not is_over(claim):
        if now() >= deadline:
            result = -ETIMEDOUT
        else:
            wakeups = waitq_prepare(&listener.waitq)
            result = waitq_sleep(&listener.waitq, wakeups, 0 if is_over(claim) else deadline)
    atomic_add(&listener.window_waiters, -1)
    if is_over(claim):
        return 0
    return fail_wait(result)


cdef int notification_take(Window* window, Guard* guard, const int* stop,
                           double deadline) noexcept nogil:
    cdef Claim claim = Claim(window, guard, stop, False)
    cdef int result = 0
    if not atomic_get(&window.deregistered) and not is_over(&claim):
        if window.listener != NULL:
            result = wait_on_listener(window.listener, &claim, deadline)
        else:
            result = wait_on_endpoint(window.endpoint, &claim, deadline)
    if claim.taken and atomic_get_pointer(&window.guards) != NULL:
        locks_grant()
    return result or (0 if claim.taken else fail(ESTALE, "the window is closed"))


cdef public int skiff_window_wait(skiff_window* handle, double timeout) noexcept nogil:
    cdef Window* window = <Window*>handle
    cdef int result = window_check(window)
    if result == 0:
        atomic_add(&window.references, 1)
        result = notification_take(window, NULL, NULL, deadline_after(timeout))
        window_unreference(window)
    return result
