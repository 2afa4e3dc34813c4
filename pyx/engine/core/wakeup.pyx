"""Wakes an endpoint's progress thread, or the control thread."""
from pyx.base.fork cimport fork_zero_in_child
from pyx.engine.core.references cimport endpoint_hold
from pyx.includes.atomic cimport atomic_get, atomic_replace, atomic_set_pointer
from pyx.includes.linux cimport eventfd_write, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.startup cimport at_load

cdef ControlAlarm control


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&control, sizeof(control))


cdef void progress_wake(Endpoint* ep) noexcept nogil:
    cdef RunQueue* queue = ep.wakeup.queue
    if not run_queue_claim(ep):
        return
    pthread_mutex_lock(&queue.lock)
    ep.wakeup.next_woken = queue.woken
    atomic_set_pointer(&queue.woken, endpoint_hold(ep))
    run_queue_unlock_and_wake(queue)


cdef void endpoint_hang_up(Endpoint* ep, int error) noexcept nogil:
    atomic_replace(&ep.hangup, 0, error)
    progress_wake(ep)


cdef void run_queue_join(RunQueue* queue, Endpoint* ep) noexcept nogil:
    ep.wakeup.queue = queue


cdef void run_queue_unlock_and_wake(RunQueue* queue) noexcept nogil:
    cdef bint sleeping = queue.sleeping
    queue.sleeping = False
    pthread_mutex_unlock(&queue.lock)
    if sleeping:
        eventfd_write(queue.event_fd, 1)


cdef ControlAlarm* control_alarm() noexcept nogil:
    return &control


cdef void control_notify() noexcept nogil:
    """Says that an endpoint has received control bytes, has lost its link or wants stripes."""
    if not atomic_swap(&control.notified, True):
        eventfd_write(control.descriptor, 1)


cdef void control_start_probes() noexcept nogil:
    """Starts the probes, which run only while something waits for a peer."""
    if not atomic_get(&control.ticking) and not atomic_swap(&control.ticking, True):
        eventfd_write(control.descriptor, 1)


cdef void request_probe(Endpoint* ep) noexcept nogil:
    """Asks for the next probe to be sent even if nothing is waiting for the peer by then."""
    atomic_set(&ep.wakeup.waited, True)
    control_start_probes()
