"""Ends an endpoint at its owner's wish, without losing what it has sent."""
from libc.errno cimport EBADF, EHOSTDOWN, ENOTCONN, ETIMEDOUT
from libc.stdio cimport snprintf
from libc.string cimport strcpy

from pyx.api cimport SKIFF_FENCE, SKIFF_FOREVER, skiff_endpoint, skiff_run, skiff_transfer
from pyx.atomic cimport atomic_get, atomic_publish
from pyx.engine.endpoint cimport (
    CLOSE_GRACE, endpoint_drop, endpoint_fail, endpoint_lock, endpoint_unlock,
)
from pyx.engine.errors cimport fail, last_error
from pyx.engine.fork cimport current_generation
from pyx.engine.mailbox cimport mailbox_empty
from pyx.engine.model cimport INLINE_BUDGET, OP_FAREWELL, REASON_TEXT, Op, queue_push
from pyx.engine.op cimport op_round_trip
from pyx.engine.progress cimport settle, transmit
from pyx.engine.request cimport plain_transfer
from pyx.engine.system cimport deadline_after
from pyx.engine.waiting cimport wait_until
from pyx.threads cimport futex_wait, now


cdef void farewell_begin(Endpoint* ep) noexcept nogil:
    """A driven link may still hold our last answers. Once the peer replies, it has them."""
    endpoint_lock(ep)
    cdef Op* farewell = op_round_trip(ep) if ep.driven and not ep.error else NULL
    if farewell != NULL:
        farewell.flags |= OP_FAREWELL
        ep.farewells += 1
        queue_push(&ep.queue, farewell)
        transmit(ep, INLINE_BUDGET)
        settle(ep)
    endpoint_unlock(ep)


cdef bint has_said_farewell(Endpoint* ep, void* unused) noexcept nogil:
    return ep.farewells == 0 or ep.error


cdef void farewell_await(Endpoint* ep, double deadline) noexcept nogil:
    endpoint_lock(ep)
    wait_until(ep, has_said_farewell, NULL, deadline)
    endpoint_unlock(ep)


cdef void endpoint_disconnect(Endpoint* ep) noexcept nogil:
    endpoint_lock(ep)
    endpoint_fail(ep, EBADF)
    atomic_publish(&ep.error, EBADF)  # requests that failed earlier keep their reason
    mailbox_empty(ep)
    ep.changed = True
    endpoint_unlock(ep)


cdef void endpoint_await_release(Endpoint* ep, double deadline) noexcept nogil:
    while (not atomic_get(&ep.released) and atomic_get(&ep.hangup) != EHOSTDOWN
           and futex_wait(&ep.released, False, deadline) != -ETIMEDOUT):
        pass


cdef public int skiff_shutdown(skiff_endpoint* endpoint, double timeout) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE, 0, NULL, 0)
    if ep == NULL or ep.generation != current_generation() or atomic_get(&ep.error) == EBADF:
        return 0
    cdef double deadline = deadline_after(timeout)
    cdef int result = skiff_run(endpoint, &fence, timeout)
    cdef char reason[REASON_TEXT]
    strcpy(reason, "a message was still waiting for room at the peer")
    if result < 0:
        snprintf(reason, sizeof(reason), "%s", last_error())
    if result != -ETIMEDOUT and (atomic_get(&ep.error) or atomic_get(&ep.hangup)
                                 or result == -ENOTCONN):
        result = 0  # a peer that has gone is no failure in itself
    deadline = min(deadline, now() + CLOSE_GRACE)
    farewell_begin(ep)
    farewell_await(ep, deadline)
    endpoint_disconnect(ep)
    result = result or -ep.silent_error
    endpoint_await_release(ep, deadline)
    return fail(-result, "a transfer did not finish: %s", reason) if result < 0 else 0


cdef public int skiff_close(skiff_endpoint* endpoint) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = skiff_shutdown(endpoint, SKIFF_FOREVER)
    if ep != NULL and ep.generation == current_generation():
        endpoint_drop(ep)
    return result
