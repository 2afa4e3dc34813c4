"""An event's status, callbacks and profiling times."""
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from forwarder.opencl.client.core.callbacks cimport callback_defer
from forwarder.opencl.client.core.channel cimport progress, rpc_make_urgent
from forwarder.opencl.client.core.objects cimport drop, hold, object_new
from forwarder.opencl.client.core.types cimport Callback, Device
from pyx.includes.api cimport SKIFF_FOREVER
from pyx.includes.opencl cimport *

cdef enum:
    QUEUED, SUBMITTED, STARTED, ENDED

# A command that has not been sent may complete without a message from its node.
cdef const double UNSENT_POLL_INTERVAL = 0.01


cdef uint64_t nanoseconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * 1_000_000_000ULL + time.tv_nsec


cdef void destroy(void* object) noexcept nogil:
    cdef Event* event = <Event*>object
    while event.callbacks != NULL:
        callback, event.callbacks = event.callbacks, event.callbacks.next
        free(callback)
    drop(event.queue)
    drop(event.context)


cdef Event* event_new(Context* context, Queue* queue, unsigned type) noexcept nogil:
    cdef Event* event = <Event*>object_new(sizeof(Event), KIND_EVENT, destroy)
    if event != NULL:
        event.context, event.queue, event.type = <Context*>hold(context), <Queue*>hold(queue), type
        event.status = CL_QUEUED if queue != NULL else CL_SUBMITTED
        event.times[<int>QUEUED] = nanoseconds() if is_profiled(event) else 0
    return event


cdef void event_call_back(Event* event) noexcept nogil:
    cdef Callback** link = &event.callbacks
    while link[0] != NULL:
        callback = link[0]
        if event.status > callback.status:
            link = &callback.next
            continue
        link[0] = callback.next
        callback.status = event.status if event.status < 0 else callback.status
        callback_defer(callback)


cdef void event_set(Event* event, int status) noexcept nogil:
    event.status = status
    if status == CL_SUBMITTED and is_profiled(event):
        event.times[<int>SUBMITTED] = nanoseconds()
    event_call_back(event)


cdef void event_time(Event* event, const uint64_t* native, bint bulk) noexcept nogil:
    if not is_profiled(event):
        return
    cdef Device* device = event.queue.device
    cdef uint64_t sent = event.times[<int>SUBMITTED], received = nanoseconds()
    event.times[<int>STARTED], event.times[<int>ENDED] = sent, received
    if not 0 < native[<int>QUEUED] <= native[<int>STARTED] <= native[<int>ENDED]:
        return
    # The device queued the command after we sent it, and finished before we got the completion. So
    # each command bounds the offset between the clocks, which also follows their drift.
    cdef int64_t lower = sent - native[<int>QUEUED], upper = received - native[<int>ENDED]
    if device.clock_known:
        lower = max(device.clock_offset, lower)
    device.clock_offset, device.clock_known = min(lower, upper), True
    event.times[<int>STARTED] = max(native[<int>STARTED] + device.clock_offset, sent)
    event.times[<int>ENDED] = received if bulk else max(native[<int>ENDED] + device.clock_offset,
                                                        sent)


cdef void event_make_urgent(Event* event) noexcept nogil:
    event.urgent = True
    if event.command != NULL and event.command.sent:
        rpc_make_urgent(event.queue.device.node, &event.command.transfer.rpc)


cdef int event_report(Event* event) noexcept nogil:
    cdef Queue* queue = event.queue
    if queue == NULL:
        return event.status
    # Reporting an old failure again must not clear a newer one.
    if event.status < 0 and not event.cancelled and event.error_epoch == queue.error_epoch:
        queue.clear_error = True
    return NODE_LOST if event.status > 0 and queue.device.node.inherited else event.status


cdef int event_await(Event* event) noexcept nogil:
    event_make_urgent(event)
    while event_report(event) > 0:
        progress(event.queue.device.node if event.queue != NULL else NULL,
                 SKIFF_FOREVER if event.status < CL_QUEUED else UNSENT_POLL_INTERVAL)
    return event_report(event)
