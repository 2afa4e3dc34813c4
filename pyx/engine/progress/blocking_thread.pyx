"""The thread that looks after one endpoint while its work may block.

A worker serves many endpoints, and a post must return at once, so both are *hurried*: they stall at
a device or a kernel. A waiting caller is *patient*, and waits for a device's copy. Only the runner
does what has no bound, and it lets go of the lock for that. It then polls the link itself until it
falls idle, so a run of such requests changes thread only once.
"""
from pyx.base.spin cimport Spinner, spinner_pause, spinner_reset
from pyx.base.system cimport nap
from pyx.base.thread_pool cimport crew_send
from pyx.engine.core.endpoint cimport (
    endpoint_drop, endpoint_error, endpoint_fail, endpoint_hold, endpoint_lock, endpoint_try_lock,
    endpoint_unlock,
)
from pyx.engine.core.types cimport PUMP_BUDGET
from pyx.engine.core.wire cimport FRAME_CHAINED
from pyx.engine.link.tx cimport outflow_is_empty
from pyx.engine.progress.progress cimport disarm, pump, settle
from pyx.engine.progress.thread cimport worker_kick
from pyx.engine.target.execute cimport perform_rest
from pyx.includes.threads cimport now


cdef int helper_send(Endpoint* ep, Work work, void* context, int index) noexcept nogil:
    """The link, and the windows, stay until `work` has called helper_leave."""
    cdef int result = crew_send(work, context, index)
    if result == 0:
        endpoint_hold(ep)
        ep.helpers += 1
    return result


cdef void helper_leave(Endpoint* ep) noexcept nogil:
    ep.helpers -= 1
    if ep.error:
        worker_kick(ep)
    endpoint_unlock(ep)
    endpoint_drop(ep)


cdef bint pause(Endpoint* ep, Spinner* spinner, bint worked) noexcept nogil:
    """Offers the lock to others between two polls. False means that the link is idle."""
    cdef bint waiting = ep.stalls or ep.more
    cdef bint staying = True
    if worked:
        spinner_reset(spinner, ep.spin_time, now())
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
    spinner_reset(&spinner, ep.spin_time, now())
    endpoint_lock(ep)
    disarm(ep)
    while True:
        ep.pumper = RUNNER
        worked = pump(ep, PUMP_BUDGET)
        ep.pumper = HURRIED
        if ep.error or not pause(ep, &spinner, worked):
            break
    perform_rest(ep)
    ep.pumper, ep.has_runner = HURRIED, False
    settle(ep)
    helper_leave(ep)


cdef void runner_summon(Endpoint* ep) noexcept nogil:
    if ep.has_runner or ep.error:
        return
    cdef int result = helper_send(ep, run, ep, 0)
    ep.has_runner = result == 0
    if result < 0:
        endpoint_fail(ep, -result)


cdef bint runner_replies_first(Endpoint* ep) noexcept nogil:
    if ep.arrival.has_replied or ep.arrival.frame.flags & FRAME_CHAINED or (
            ep.requests_acknowledged == ep.requests_applied and ep.first_answer == NULL
            and outflow_is_empty(ep)):
        return False
    ep.arrival.has_replied = ep.more = True
    return True


cdef void runner_go_away(Endpoint* ep) noexcept nogil:
    """Until it is back nothing is received, and the arrival and the answers are left alone."""
    ep.pumper, ep.runner_is_away = HURRIED, True
    endpoint_unlock(ep)


cdef int runner_come_back(Endpoint* ep) noexcept nogil:
    endpoint_lock(ep)
    ep.pumper, ep.runner_is_away = RUNNER, False
    return endpoint_error(ep)
