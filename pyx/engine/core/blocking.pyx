"""What the thread that is making progress on an endpoint may wait for.

A progress thread serves many endpoints, and a post must return at once, so both are non-blocking:
they stall at a device or a kernel. A caller that waits may wait for a device's copy. Only the
endpoint's blocking thread does what has no bound, and it unlocks the endpoint for that.
"""
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.wakeup cimport progress_wake
from pyx.includes.debug cimport check


cdef int pool_thread_start(Endpoint* ep, Work work, void* context, int index) noexcept nogil:
    check_locked(ep)
    cdef int result = thread_pool_run(work, context, index)
    if result == 0:
        endpoint_hold(ep)
        ep.run.pool_threads += 1
    return result


cdef void pool_thread_done(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    ep.run.pool_threads -= 1
    if ep.error:
        progress_wake(ep)
    endpoint_unlock(ep)
    endpoint_drop(ep)


cdef void blocking_begin(Endpoint* ep) noexcept nogil:
    """Until blocking_end nothing is received, and no other thread uses the target's state."""
    check(ep.progress.has_blocking_thread)
    ep.run.mode, ep.run.is_blocking = NON_BLOCKING, True
    endpoint_unlock(ep)


cdef int blocking_end(Endpoint* ep) noexcept nogil:
    endpoint_lock(ep)
    ep.run.mode, ep.run.is_blocking = MAY_BLOCK, False
    return endpoint_error(ep)
