"""How a caller waits: it polls the link itself for a while, and then sleeps on the wait queue."""
from libc.errno cimport ETIMEDOUT

from pyx.base.errors cimport fail_wait
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.engine.core.blocking cimport set_progress_mode
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.core.types cimport MAY_WAIT, NEEDS_BLOCKING, NON_BLOCKING, PROGRESS_BUDGET
from pyx.engine.core.waitqueue cimport waitq_prepare, waitq_sleep
from pyx.engine.core.wakeup cimport request_probe
from pyx.engine.progress.blocking_thread cimport blocking_thread_start
from pyx.engine.progress.poll_mode cimport poll_mode_note_poll
from pyx.engine.progress.progress cimport disarm, drain_rx, endpoint_progress, release_progress
from pyx.includes.atomic cimport atomic_publish
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.threads cimport now


cdef bint poll_until(Endpoint* ep, Condition ready, void* subject, double deadline) noexcept nogil:
    """Polls until the condition holds, the deadline comes, or the link stays idle. The caller must
    call release_progress afterwards.
    """
    check_locked(ep)
    cdef Spinner spinner
    cdef double time = now()
    cdef bint worked, satisfied
    if unlikely(time >= deadline or ep.progress.polling_callers or ep.link.handle == NULL):
        drain_rx(ep)
        return ready(ep, subject)
    atomic_publish(&ep.progress.polling_callers, 1)
    poll_mode_note_poll(ep)
    disarm(ep)
    spinner_reset(&spinner, ep.progress.spin_time, time)
    while True:
        set_progress_mode(ep, MAY_WAIT)
        worked = endpoint_progress(ep, PROGRESS_BUDGET)
        set_progress_mode(ep, NON_BLOCKING)
        if unlikely(ep.run.stalls & NEEDS_BLOCKING):
            blocking_thread_start(ep)
        satisfied = ready(ep, subject)
        if satisfied:
            break
        time = now()
        if unlikely(time >= deadline):
            break
        if worked:
            spinner_reset(&spinner, ep.progress.spin_time, time)
        endpoint_unlock(ep)
        worked = worked or spinner_pause(&spinner, time)
        while worked and unlikely(not endpoint_try_lock(ep)):
            worked = spinner_pause(&spinner, now())
        if unlikely(not worked):
            endpoint_lock(ep)
            satisfied = ready(ep, subject)
            break
    atomic_publish(&ep.progress.polling_callers, 0)
    return satisfied


cdef int sleep_once(Endpoint* ep, Condition ready, void* subject, double deadline) noexcept nogil:
    cdef int wakeups = waitq_prepare(&ep.waitq)
    release_progress(ep)
    if ready(ep, subject):
        return waitq_sleep(&ep.waitq, wakeups, 0)
    endpoint_unlock(ep)
    cdef int result = waitq_sleep(&ep.waitq, wakeups, deadline)
    endpoint_lock(ep)
    return result


cdef int wait_until(Endpoint* ep, Condition ready, void* subject, double deadline) noexcept nogil:
    """Polls and then sleeps until the condition holds. That must happen when the endpoint ends, and
    the condition may be tested again once it is true.
    """
    check_locked(ep)
    cdef int result = 0
    cdef bint satisfied = ready(ep, subject) or poll_until(ep, ready, subject, deadline)
    while unlikely(not satisfied) and result == 0:
        result = sleep_once(ep, ready, subject, deadline) if now() < deadline else -ETIMEDOUT
        satisfied = ready(ep, subject)
    release_progress(ep)
    if likely(satisfied) or ready(ep, subject):
        return 0
    # A program that polls in a loop is waiting too, though never at the moment of a probe.
    request_probe(ep)
    return fail_wait(result)
