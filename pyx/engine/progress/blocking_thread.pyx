"""The thread that makes progress on one endpoint while its work may block.

It goes on polling the link until that falls idle, so a run of such requests changes thread once.
"""
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.base.system cimport sleep_with_backoff
from pyx.engine.core.blocking cimport pool_thread_done, pool_thread_start, set_progress_mode
from pyx.engine.core.locks cimport endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.core.types cimport MAY_BLOCK, NON_BLOCKING, PROGRESS_BUDGET
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.progress.progress cimport disarm, endpoint_progress, release_progress
from pyx.engine.target.execute cimport execute_finish
from pyx.includes.threads cimport now


cdef bint pause(Endpoint* ep, Spinner* spinner, bint worked) noexcept nogil:
    """Offers the lock to others between two polls. False means that the link is idle."""
    cdef bint waiting = ep.run.stalls or ep.run.more
    cdef bint staying = True
    if worked:
        spinner_reset(spinner, ep.progress.spin_time, now())
    endpoint_unlock(ep)
    if not worked:
        staying = spinner_pause(spinner, now())
    if not staying and waiting:
        sleep_with_backoff(spinner.idle_since)
    while staying and not endpoint_try_lock(ep):
        staying = spinner_pause(spinner, now())
    if not staying:
        endpoint_lock(ep)
    return staying or waiting or worked


cdef void run(void* endpoint, int unused) noexcept nogil:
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
        if ep.error or not pause(ep, &spinner, worked):
            break
    execute_finish(ep)
    set_progress_mode(ep, NON_BLOCKING)
    ep.progress.has_blocking_thread = False
    release_progress(ep)
    pool_thread_done(ep)


cdef void blocking_thread_start(Endpoint* ep) noexcept nogil:
    if ep.progress.has_blocking_thread or ep.error:
        return
    cdef int result = pool_thread_start(ep, run, ep, 0)
    ep.progress.has_blocking_thread = result == 0
    if result < 0:
        endpoint_fail(ep, -result)
