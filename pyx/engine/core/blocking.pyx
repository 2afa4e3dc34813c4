"""What the thread that is making progress on an endpoint may wait for.

A progress thread serves many endpoints, and a post must return at once, so both are non-blocking:
they stall at a device or a kernel. A caller that waits may wait for a device's copy. Only the
endpoint's blocking thread does what has no bound, and it unlocks the endpoint for that.
"""
from pyx.base.thread_pool cimport crew_send
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.wakeup cimport worker_kick
from pyx.includes.debug cimport check


cdef int helper_send(Endpoint* ep, Work work, void* context, int index) noexcept nogil:
    """The link, and the windows, stay until `work` has called helper_leave."""
    cdef int result = crew_send(work, context, index)
    if result == 0:
        endpoint_hold(ep)
        ep.run.helpers += 1
    return result


cdef void helper_leave(Endpoint* ep) noexcept nogil:
    ep.run.helpers -= 1
    if ep.error:
        worker_kick(ep)
    endpoint_unlock(ep)
    endpoint_drop(ep)


cdef void runner_go_away(Endpoint* ep) noexcept nogil:
    """Unlocks. Until it is back nothing is received, and the target's parts are its alone."""
    check(ep.progress.has_runner)
    ep.run.pumper, ep.run.runner_is_away = HURRIED, True
    endpoint_unlock(ep)


cdef int runner_come_back(Endpoint* ep) noexcept nogil:
    endpoint_lock(ep)
    ep.run.pumper, ep.run.runner_is_away = RUNNER, False
    return endpoint_error(ep)
