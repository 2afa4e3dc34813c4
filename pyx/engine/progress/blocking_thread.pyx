"""The thread that makes progress on one endpoint while its work may block.

It goes on polling the link until that falls idle, so a run of such requests changes thread once.
"""
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.base.system cimport nap
from pyx.engine.core.blocking cimport helper_leave, helper_send, set_pumper
from pyx.engine.core.locks cimport endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.core.types cimport HURRIED, PUMP_BUDGET, RUNNER
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.progress.progress cimport disarm, pump, settle
from pyx.engine.target.execute cimport perform_rest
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
        nap(spinner.idle_since)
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
        set_pumper(ep, RUNNER)
        worked = pump(ep, PUMP_BUDGET)
        set_pumper(ep, HURRIED)
        if ep.error or not pause(ep, &spinner, worked):
            break
    perform_rest(ep)
    set_pumper(ep, HURRIED)
    ep.progress.has_runner = False
    settle(ep)
    helper_leave(ep)


cdef void runner_summon(Endpoint* ep) noexcept nogil:
    if ep.progress.has_runner or ep.error:
        return
    cdef int result = helper_send(ep, run, ep, 0)
    ep.progress.has_runner = result == 0
    if result < 0:
        endpoint_fail(ep, -result)
