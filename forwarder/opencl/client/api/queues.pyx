"""Command queues, markers and barriers."""
from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.channel cimport flush_all, post
from forwarder.opencl.client.core.commands cimport command_init, submit
from forwarder.opencl.client.core.objects cimport (
    check, drop, hold, lock_until_return, object_new, object_or_error,
)
from forwarder.opencl.client.core.queries cimport Query, give_long, give_pointer
from forwarder.opencl.client.core.types cimport (
    Command, Context, Device, Event, Queue, context_find, device_number,
)
from forwarder.opencl.protocol cimport BARRIER, MARKER, QUEUE, Opcode, Request, request_of
from pyx.includes.opencl cimport *


cdef void destroy(void* object) noexcept nogil:
    drop((<Queue*>object).context)


cdef int check_queue(Context* context, Device* device, uint64_t properties) noexcept nogil:
    if check(context, KIND_CONTEXT) or context_find(context, device) < 0:
        return check(context, KIND_CONTEXT) or CL_INVALID_DEVICE
    if properties & ~<uint64_t>QUEUE_PROPERTIES:
        return CL_INVALID_VALUE
    if properties & ~device_number(device, CL_DEVICE_QUEUE_PROPERTIES):
        return CL_INVALID_QUEUE_PROPERTIES
    return NODE_LOST if device.node.lost else 0


cdef public void* icd_CreateCommandQueue(Context* context, Device* device, uint64_t properties,
                                         int* error) noexcept nogil:
    lock_until_return()
    cdef int status = check_queue(context, device, properties)
    cdef Queue* queue = NULL if status else <Queue*>object_new(sizeof(Queue), KIND_QUEUE, destroy)
    cdef Request request
    if queue != NULL:
        queue.context, queue.device, queue.properties = <Context*>hold(context), device, properties
        queue.head.present, request = device.node.bit, request_of(QUEUE, queue.head.handle)
        request.parent, request.source.handle = context.head.handle, device.head.handle
        request.values[0] = properties
        post(device.node, &request, NULL, NULL, NULL)
    return object_or_error(queue, status, error)


cdef public void* icd_CreateCommandQueueWithProperties(
        Context* context, Device* device, const uint64_t* list, int* error) noexcept nogil:
    cdef uint64_t properties = 0
    while list != NULL and list[0] != 0:
        properties |= list[1] if list[0] == CL_QUEUE_PROPERTIES else ~0ULL
        list += 2
    return icd_CreateCommandQueue(context, device, properties, error)


cdef public int icd_DescribeCommandQueue(Queue* queue, unsigned name, Query query) noexcept nogil:
    if name == CL_QUEUE_CONTEXT:
        return give_pointer(query, queue.context)
    if name == CL_QUEUE_DEVICE:
        return give_pointer(query, queue.device)
    return give_long(query, queue.properties) if name == CL_QUEUE_PROPERTIES else CL_INVALID_VALUE


cdef public int icd_Flush(Queue* queue) noexcept nogil:
    lock_until_return()
    if check(queue, KIND_QUEUE):
        return CL_INVALID_COMMAND_QUEUE
    flush_all()
    return NODE_LOST if queue.device.node.lost else 0


cdef int enqueue_marker(Queue* queue, Opcode opcode, unsigned count, Event** waits, Event** event,
                        bint blocking) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef unsigned type = CL_COMMAND_MARKER if opcode == MARKER else CL_COMMAND_BARRIER
    return (command_init(&command, queue, type, opcode, count, waits)
            or submit(&command, event, blocking))


cdef public int icd_Finish(Queue* queue) noexcept nogil:
    return enqueue_marker(queue, MARKER, 0, NULL, NULL, True)


cdef public int icd_EnqueueMarkerWithWaitList(Queue* queue, unsigned count, Event** waits,
                                              Event** event) noexcept nogil:
    return enqueue_marker(queue, MARKER, count, waits, event, False)


cdef public int icd_EnqueueBarrierWithWaitList(Queue* queue, unsigned count, Event** waits,
                                               Event** event) noexcept nogil:
    return enqueue_marker(queue, BARRIER, count, waits, event, False)


cdef public int icd_EnqueueMarker(Queue* queue, Event** event) noexcept nogil:
    if event == NULL:
        return check(queue, KIND_QUEUE) or CL_INVALID_VALUE
    return enqueue_marker(queue, MARKER, 0, NULL, event, False)


cdef public int icd_EnqueueBarrier(Queue* queue) noexcept nogil:
    return enqueue_marker(queue, BARRIER, 0, NULL, NULL, False)


cdef public int icd_EnqueueWaitForEvents(Queue* queue, unsigned count,
                                         Event** waits) noexcept nogil:
    if count == 0 or waits == NULL:
        return check(queue, KIND_QUEUE) or CL_INVALID_VALUE
    cdef int status = enqueue_marker(queue, BARRIER, count, waits, NULL, False)
    return CL_INVALID_EVENT if status == CL_INVALID_EVENT_WAIT_LIST else status
