"""Frees the buffers of an endpoint that was busy, once it has been idle for a while.

The control thread keeps the time, so that an idle endpoint never wakes its progress thread.
"""
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport IdleTrim
from pyx.engine.core.wakeup cimport control_start_probes, progress_wake
from pyx.engine.link.link cimport link_trim_buffers
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_set, atomic_swap

cdef enum:
    TRIM_THRESHOLD = 64 << 10  # bytes of traffic since the last trim that make another worthwhile

cdef const double IDLE_TIME = 0.4  # seconds


cdef inline uint64_t traffic_of(const Endpoint* ep) noexcept nogil:
    return ep.tx.flushed + ep.rx.received


cdef void idle_trim_note_traffic(Endpoint* ep) noexcept nogil:
    """Has the control thread start timing the endpoint, once enough bytes have passed."""
    if traffic_of(ep) - ep.idle_trim.trimmed_at < TRIM_THRESHOLD:
        return
    atomic_publish(&ep.idle_trim.traffic, traffic_of(ep))
    if not atomic_get(&ep.idle_trim.watched):
        atomic_set(&ep.idle_trim.watched, True)
        control_start_probes()


cdef bint idle_trim_tick(Endpoint* ep, double elapsed) noexcept nogil:
    """Returns whether the endpoint needs another tick."""
    cdef IdleTrim* trim = &ep.idle_trim
    if not atomic_get(&trim.watched):
        return False
    cdef uint64_t traffic = atomic_get(&trim.traffic)
    trim.idle_time, trim.seen = trim.idle_time + elapsed if traffic == trim.seen else 0, traffic
    if trim.idle_time < IDLE_TIME:
        return True
    atomic_set(&trim.watched, False)
    atomic_set(&trim.due, True)
    progress_wake(ep)
    return False


cdef void idle_trim_if_due(Endpoint* ep) noexcept nogil:
    """A transport that could not free everything gets one more try."""
    cdef IdleTrim* trim = &ep.idle_trim
    if not (atomic_get(&trim.due) and atomic_swap(&trim.due, False)
            and trim.traffic == traffic_of(ep)):
        return
    link_trim_buffers(ep)
    trim.retrying = (ep.link.transport.trim != NULL and ep.link.transport.trim(ep.link.handle)
                     and not trim.retrying)
    if not trim.retrying:
        trim.trimmed_at = trim.traffic
