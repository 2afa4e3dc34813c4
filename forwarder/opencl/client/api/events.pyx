"""OpenCL's calls on events: waits, queries, callbacks and user events."""
from forwarder.opencl.client.core.callbacks cimport callback_new
from forwarder.opencl.client.core.channel cimport flush_all
from forwarder.opencl.client.core.events cimport (
    event_await, event_call_back, event_make_urgent, event_new, event_report, event_set,
    is_profiled,
)
from forwarder.opencl.client.core.objects cimport (
    check, drop, hold, lock_until_return, object_or_error, signal_change,
)
from forwarder.opencl.client.core.queries cimport Query, give_int, give_long, give_pointer
from forwarder.opencl.client.core.schedule cimport schedule_waiting
from forwarder.opencl.client.core.types cimport Callback, Context, Event
from pyx.includes.opencl cimport *


cdef public int icd_WaitForEvents(unsigned count, Event** events) noexcept nogil:
    lock_until_return()
    cdef int status = 0
    cdef unsigned at
    if count == 0 or events == NULL:
        return CL_INVALID_VALUE
    for at in range(count):
        if check(events[at], KIND_EVENT) or events[at].context != events[0].context:
            return check(events[at], KIND_EVENT) or CL_INVALID_CONTEXT
    for at in range(count):
        hold(events[at])
    for at in range(count):  # last first: its completion often brings all the others
        if event_await(events[count - 1 - at]) < 0:
            status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    for at in range(count):
        drop(events[at])
    return status


cdef public int icd_DescribeEvent(Event* event, unsigned name, Query query) noexcept nogil:
    if name == CL_EVENT_COMMAND_EXECUTION_STATUS:
        event_make_urgent(event)
        flush_all()
        return give_int(query, event_report(event))
    if name == CL_EVENT_COMMAND_QUEUE:
        return give_pointer(query, event.queue)
    if name == CL_EVENT_CONTEXT:
        return give_pointer(query, event.context)
    if name == CL_EVENT_COMMAND_TYPE:
        return give_int(query, event.type)
    return CL_INVALID_VALUE


cdef public int icd_GetEventProfilingInfo(Event* event, unsigned name, size_t capacity, void* value,
                                          size_t* size) noexcept nogil:
    lock_until_return()
    if check(event, KIND_EVENT):
        return CL_INVALID_EVENT
    if not is_profiled(event) or event.status != CL_COMPLETE:
        event_make_urgent(event)
        return CL_PROFILING_INFO_NOT_AVAILABLE
    if not CL_PROFILING_COMMAND_QUEUED <= name <= CL_PROFILING_COMMAND_END:
        return CL_INVALID_VALUE
    return give_long(Query(capacity, value, size), event.times[name - CL_PROFILING_COMMAND_QUEUED])


cdef public int icd_SetEventCallback(Event* event, int status, void* function,
                                     void* data) noexcept nogil:
    lock_until_return()
    if check(event, KIND_EVENT) or function == NULL or not CL_COMPLETE <= status <= CL_SUBMITTED:
        return check(event, KIND_EVENT) or CL_INVALID_VALUE
    cdef Callback* callback = callback_new(event, function, data)
    if callback == NULL:
        return CL_OUT_OF_HOST_MEMORY
    callback.status, callback.next, event.callbacks = status, event.callbacks, callback
    event_make_urgent(event)
    event_call_back(event)
    return 0


cdef public void* icd_CreateUserEvent(Context* context, int* error) noexcept nogil:
    lock_until_return()
    if check(context, KIND_CONTEXT):
        return object_or_error(NULL, CL_INVALID_CONTEXT, error)
    return object_or_error(event_new(context, NULL, CL_COMMAND_USER), 0, error)


cdef public int icd_SetUserEventStatus(Event* event, int status) noexcept nogil:
    lock_until_return()
    if check(event, KIND_EVENT) or event.queue != NULL:
        return CL_INVALID_EVENT
    if status > 0 or event.status <= 0:
        return CL_INVALID_VALUE if status > 0 else CL_INVALID_OPERATION
    event.cancelled = status < 0
    event_set(event, status)
    if schedule_waiting():
        flush_all()
    signal_change()
    return 0
