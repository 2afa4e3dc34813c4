"""Gives back the memory of an endpoint that was busy, once it has been quiet for a while.

The control thread keeps the time, so that an endpoint at rest costs no wake-up.
"""
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport AT_HEADER, Rest
from pyx.engine.core.wakeup cimport control_expect, worker_kick
from pyx.engine.link.link cimport link_trim_buffers
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_set, atomic_swap

cdef enum:
    WORTH_TRIMMING = 64 << 10

cdef const double QUIET_TIME = 0.4


cdef inline uint64_t traffic_of(const Endpoint* ep) noexcept nogil:
    return ep.outflow.flushed + ep.inflow.received


cdef void rest_note(Endpoint* ep) noexcept nogil:
    if traffic_of(ep) - ep.rest.trimmed_at < WORTH_TRIMMING:
        return
    atomic_publish(&ep.rest.traffic, traffic_of(ep))
    if not atomic_get(&ep.rest.watched):
        atomic_set(&ep.rest.watched, True)
        control_expect()


cdef bint rest_tick(Endpoint* ep, double elapsed) noexcept nogil:
    cdef Rest* rest = &ep.rest
    if not atomic_get(&rest.watched):
        return False
    cdef uint64_t traffic = atomic_get(&rest.traffic)
    rest.quiet, rest.seen = rest.quiet + elapsed if traffic == rest.seen else 0, traffic
    if rest.quiet < QUIET_TIME:
        return True
    atomic_set(&rest.watched, False)
    atomic_set(&rest.due, True)
    worker_kick(ep)
    return False


cdef void trim_buffers(Endpoint* ep) noexcept nogil:
    if ep.arrival.stage == AT_HEADER:
        link_trim_buffers(ep)


cdef void rest_if_due(Endpoint* ep) noexcept nogil:
    cdef Rest* rest = &ep.rest
    if not (atomic_get(&rest.due) and atomic_swap(&rest.due, False)
            and rest.traffic == traffic_of(ep)):
        return
    trim_buffers(ep)
    rest.retrying = (ep.link.transport.trim != NULL and ep.link.transport.trim(ep.link.handle)
                     and not rest.retrying)
    if not rest.retrying:
        rest.trimmed_at = rest.traffic
