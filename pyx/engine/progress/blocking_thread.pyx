"""The pool thread that makes progress on one endpoint while its work may block, or is long.

It goes on polling the link until that falls idle, so a run of such requests changes thread once.
"""
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.base.system cimport sleep_with_backoff
from pyx.engine.core.blocking cimport pool_thread_done, pool_thread_start, set_progress_mode
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.core.types cimport MAY_BLOCK, NON_BLOCKING, PROGRESS_BUDGET
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.progress.progress cimport disarm, endpoint_progress, release_progress
from pyx.engine.target.execute cimport execute_finish
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now

cdef int running  # atomic


cdef int blocking_thread_count() noexcept nogil:
    return atomic_get(&running)


cdef bint yield_lock(Endpoint* ep, Spinner* spinner, bint worked) noexcept nogil:
    """Offers the lock to other threads between two polls. False means that the link is idle."""
    cdef bint has_work = ep.run.stalls or ep.run.more
    cdef bint spinning = True
    if worked:
        spinner_reset(spinner, ep.progress.spin_time, now())
    endpoint_unlock(ep)
    if not worked:
        spinning = spinner_pause(spinner, now())
    if not spinning and has_work:
        sleep_with_backoff(spinner.idle_since)
    while spinning and not endpoint_try_lock(ep):
        spinning = spinner_pause(spinner, now())
    if not spinning:
        endpoint_lock(ep)
    return spinning or has_work or worked


cdef void poll_until_idle(void* endpoint, int unused) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Spinner spinner
    cdef bint worked
    spinner_reset(&spinner, ep.progress.spin_time, now())
    endpoint_lock(ep)
    disarm(ep)
    while True:
        set_progress_mode(ep, MAY_BLOCK)
        worked = endpoint_progress(ep, PROGRESS_BUDGET)
        set_progress_mode(ep, NON_BLOCKING)
        if ep.error or not yield_lock(ep, &spinner, worked):
            break
    execute_finish(ep)
    set_progress_mode(ep, NON_BLOCKING)
    ep.progress.has_blocking_thread = False
    atomic_add(&running, -1)
    release_progress(ep)
    pool_thread_done(ep)


cdef void blocking_thread_start(Endpoint* ep) noexcept nogil:
    """Does nothing if the endpoint has one already, or has ended."""
    check_locked(ep)
    if ep.progress.has_blocking_thread or ep.error:
        return
    cdef int result = pool_thread_start(ep, poll_until_idle, ep, 0)
    ep.progress.has_blocking_thread = result == 0
    atomic_add(&running, result == 0)
    if result < 0:
        endpoint_fail(ep, -result)


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&running, sizeof(running))
