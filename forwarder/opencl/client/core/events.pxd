from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Context, Event, Queue
from pyx.includes.opencl cimport CL_QUEUE_PROFILING_ENABLE


cdef inline bint is_profiled(const Event* event) noexcept nogil:
    return event.queue != NULL and event.queue.properties & CL_QUEUE_PROFILING_ENABLE


cdef extern Event* event_new(Context* context, Queue* queue, unsigned type) noexcept nogil
cdef extern void event_set(Event* event, int status) noexcept nogil
# Queues the callbacks whose status the event has reached.
cdef extern void event_call_back(Event* event) noexcept nogil
# Converts the device's four timestamps to our clock. Call it before completing the event. A bulk
# transfer outlasts the device's part of it, so it counts as ending now.
cdef extern void event_time(Event* event, const uint64_t* native, bint bulk) noexcept nogil
# Asks the node to report the event's completion as soon as it happens.
cdef extern void event_make_urgent(Event* event) noexcept nogil
# Returns the status for the program. Once that has seen a failure, the queue may work again.
cdef extern int event_report(Event* event) noexcept nogil
# The same, after waiting for completion. It releases the lock while it waits.
cdef extern int event_await(Event* event) noexcept nogil
