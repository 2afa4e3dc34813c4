# Wakes a progress thread or the control thread. None of these needs an engine lock.
from pyx.engine.core.types cimport Endpoint, RunQueue
from pyx.includes.atomic cimport atomic_publish, atomic_set, atomic_swap

# How other threads wake the control thread.
cdef struct ControlAlarm:
    int descriptor  # an eventfd
    int ticking  # it is running its timer for probes; atomic
    int notified  # control_notify has been called since it last looked; atomic

# Has the endpoint's progress thread make a pass.
cdef extern void progress_wake(Endpoint* ep) noexcept nogil

# The same, and that pass ends the endpoint once it has received what has arrived.
cdef extern void endpoint_hang_up(Endpoint* ep, int error) noexcept nogil

# Binds a new endpoint to a progress thread's queue.
cdef extern void run_queue_join(RunQueue* queue, Endpoint* ep) noexcept nogil

# Called with the queue's own mutex held.
cdef extern void run_queue_unlock_and_wake(RunQueue* queue) noexcept nogil

cdef extern ControlAlarm* control_alarm() noexcept nogil
cdef extern void control_notify() noexcept nogil
cdef extern void control_start_probes() noexcept nogil
cdef extern void request_probe(Endpoint* ep) noexcept nogil


cdef inline bint run_queue_claim(Endpoint* ep) noexcept nogil:
    """True if the caller must hand the endpoint to its progress thread, since nobody else has."""
    return not atomic_swap(&ep.wakeup.listed, True)


cdef inline void run_queue_release(Endpoint* ep) noexcept nogil:
    atomic_set(&ep.wakeup.listed, False)


cdef inline bint take_probe_request(Endpoint* ep) noexcept nogil:
    return atomic_swap(&ep.wakeup.waited, False)


cdef inline void note_peer_active(Endpoint* ep) noexcept nogil:
    atomic_publish(&ep.wakeup.peer_active, True)


cdef inline bint take_peer_active(Endpoint* ep) noexcept nogil:
    return atomic_swap(&ep.wakeup.peer_active, False)
