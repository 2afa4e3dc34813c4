"""Events: their status, their callbacks, and their times on this machine's clock."""
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.callbacks cimport callback_defer, callback_new
from forwarder.opencl.client.exchange cimport flush_all, pump, watch
from forwarder.opencl.client.model cimport Callback, Device
from forwarder.opencl.client.objects cimport (
    announce_change, check, drop, hold, object_new, outcome, take_turn,
)
from forwarder.opencl.client.queries cimport Query, give_int, give_long, give_pointer
from forwarder.opencl.client.schedule cimport advance
from pyx.includes.api cimport SKIFF_FOREVER

cdef enum:
    QUEUED, SUBMITTED, STARTED, ENDED

# A command that has not been sent may end with no notice from its node.
cdef const double UNSENT_LOOK_TIME = 0.01


cdef uint64_t nanoseconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * 1_000_000_000ULL + time.tv_nsec


cdef inline bint is_profiled(const Event* event) noexcept nogil:
    return event.queue != NULL and event.queue.properties & CL_QUEUE_PROFILING_ENABLE


cdef void destroy(void* object) noexcept nogil:
    cdef Event* event = <Event*>object
    while event.callbacks != NULL:
        callback, event.callbacks = event.callbacks, event.callbacks.next
        free(callback)
    drop(event.queue)
    drop(event.context)


cdef Event* event_new(Context* context, Queue* queue, unsigned type) noexcept nogil:
    cdef Event* event = <Event*>object_new(sizeof(Event), AN_EVENT, destroy)
    if event != NULL:
        event.context, event.queue, event.type = <Context*>hold(context), <Queue*>hold(queue), type
        event.status = CL_QUEUED if queue != NULL else CL_SUBMITTED
        event.times[<int>QUEUED] = nanoseconds() if is_profiled(event) else 0
    return event


cdef void call_back(Event* event) noexcept nogil:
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
    call_back(event)


cdef void event_time(Event* event, const uint64_t* native, bint bulk) noexcept nogil:
    if not is_profiled(event):
        return
    cdef Device* device = event.queue.device
    cdef uint64_t sent = event.times[<int>SUBMITTED], heard = nanoseconds()
    event.times[<int>STARTED], event.times[<int>ENDED] = sent, heard
    if not 0 < native[<int>QUEUED] <= native[<int>STARTED] <= native[<int>ENDED]:
        return
    # The device got it after we sent it, and ended it before we heard. Each command so narrows down
    # the difference between the clocks, and follows their drift.
    cdef int64_t least = sent - native[<int>QUEUED], most = heard - native[<int>ENDED]
    if device.clock_known:
        least = max(device.clock_offset, least)
    device.clock_offset, device.clock_known = min(least, most), True
    event.times[<int>STARTED] = max(native[<int>STARTED] + device.clock_offset, sent)
    event.times[<int>ENDED] = heard if bulk else max(native[<int>ENDED] + device.clock_offset, sent)


cdef void event_hasten(Event* event) noexcept nogil:
    event.urgent = True
    if event.command != NULL and event.command.sent:
        watch(event.queue.device.node, &event.command.transfer.errand)


cdef int event_tell(Event* event) noexcept nogil:
    cdef Queue* queue = event.queue
    if queue == NULL:
        return event.status
    # An older failure, told again, says nothing of a newer one.
    if event.status < 0 and not event.cancelled and event.pardons == queue.pardons:
        queue.forgive = True
    return NODE_LOST if event.status > 0 and queue.device.node.inherited else event.status


cdef int event_await(Event* event) noexcept nogil:
    event_hasten(event)
    while event_tell(event) > 0:
        pump(event.queue.device.node if event.queue != NULL else NULL,
             SKIFF_FOREVER if event.status < CL_QUEUED else UNSENT_LOOK_TIME)
    return event_tell(event)


cdef public int icd_WaitForEvents(unsigned count, Event** events) noexcept nogil:
    take_turn()
    cdef int status = 0
    cdef unsigned at
    if count == 0 or events == NULL:
        return CL_INVALID_VALUE
    for at in range(count):
        if check(events[at], AN_EVENT) or events[at].context != events[0].context:
            return check(events[at], AN_EVENT) or A_CONTEXT
    for at in range(count):
        hold(events[at])
    for at in range(count):  # the last first, whose notice often brings all the others'
        if event_await(events[count - 1 - at]) < 0:
            status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    for at in range(count):
        drop(events[at])
    return status


cdef public int icd_GetEventInfo(Event* event, unsigned name, size_t capacity, void* value,
                                 size_t* size) noexcept nogil:
    take_turn()
    cdef Query query = Query(capacity, value, size)
    if check(event, AN_EVENT):
        return AN_EVENT
    if name == CL_EVENT_COMMAND_EXECUTION_STATUS:
        event_hasten(event)
        flush_all()
        return give_int(query, event_tell(event))
    if name == CL_EVENT_COMMAND_QUEUE:
        return give_pointer(query, event.queue)
    if name == CL_EVENT_CONTEXT:
        return give_pointer(query, event.context)
    if name == CL_EVENT_COMMAND_TYPE:
        return give_int(query, event.type)
    if name == CL_EVENT_REFERENCE_COUNT:
        return give_int(query, event.head.references)
    return CL_INVALID_VALUE


cdef public int icd_GetEventProfilingInfo(Event* event, unsigned name, size_t capacity, void* value,
                                          size_t* size) noexcept nogil:
    take_turn()
    if check(event, AN_EVENT):
        return AN_EVENT
    if not is_profiled(event) or event.status != CL_COMPLETE:
        event_hasten(event)
        return CL_PROFILING_INFO_NOT_AVAILABLE
    if not CL_PROFILING_COMMAND_QUEUED <= name <= CL_PROFILING_COMMAND_END:
        return CL_INVALID_VALUE
    return give_long(Query(capacity, value, size), event.times[name - CL_PROFILING_COMMAND_QUEUED])


cdef public int icd_SetEventCallback(Event* event, int status, void* function,
                                     void* data) noexcept nogil:
    take_turn()
    if check(event, AN_EVENT) or function == NULL or not CL_COMPLETE <= status <= CL_SUBMITTED:
        return check(event, AN_EVENT) or CL_INVALID_VALUE
    cdef Callback* callback = callback_new(event, function, data)
    if callback == NULL:
        return CL_OUT_OF_HOST_MEMORY
    callback.status, callback.next, event.callbacks = status, event.callbacks, callback
    event_hasten(event)
    call_back(event)
    return 0


cdef public void* icd_CreateUserEvent(Context* context, int* error) noexcept nogil:
    take_turn()
    if check(context, A_CONTEXT):
        return outcome(NULL, A_CONTEXT, error)
    return outcome(event_new(context, NULL, CL_COMMAND_USER), 0, error)


cdef public int icd_SetUserEventStatus(Event* event, int status) noexcept nogil:
    take_turn()
    if check(event, AN_EVENT) or event.queue != NULL:
        return AN_EVENT
    if status > 0 or event.status <= 0:
        return CL_INVALID_VALUE if status > 0 else CL_INVALID_OPERATION
    event.cancelled = status < 0
    event_set(event, status)
    if advance():
        flush_all()
    announce_change()
    return 0
