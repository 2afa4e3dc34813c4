"""Closes an endpoint without losing what it has sent.

A close runs in steps, so that a caller can pause between them: flush, disconnect, and wait until
the peer has released our windows.
"""
from libc.errno cimport EBADF, EHOSTDOWN, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport current_generation
from pyx.base.system cimport deadline_after
from pyx.engine.api.release cimport ReleaseScope, release_await, release_check
from pyx.engine.core.endpoint cimport CLOSE_GRACE, endpoint_changed, endpoint_set_error
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop
from pyx.engine.core.types cimport ENDPOINT_RELEASED
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.initiator.messages cimport mailbox_clear
from pyx.engine.submit.flush cimport check_completions, flush_step
from pyx.includes.api cimport SKIFF_FOREVER, skiff_endpoint
from pyx.includes.atomic cimport atomic_get
from pyx.includes.closing_api cimport CLOSING_AWAITS_RELEASE, CLOSING_DISCONNECTS, CLOSING_PAUSED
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
