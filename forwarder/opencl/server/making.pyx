"""Makes the native contexts, queues, memory objects and samplers that fill slots."""
from libc.stdint cimport uint32_t
from libc.stdlib cimport malloc
from libc.string cimport memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport Bytes, bytes_free
from forwarder.opencl.protocol cimport BUFFER, IMAGE, QUEUE, SAMPLER, SUB_BUFFER
from forwarder.opencl.server.model cimport Slot
from forwarder.opencl.server.slots cimport object_at, objects_at, slot_charge, slot_fill


cdef int make_context(Session* session, const Request* request) noexcept nogil:
    cdef int status = 0
    cdef Bytes devices = objects_at(session, request.tail.data, request.tail.length, A_DEVICE,
                                    &status)
    cdef cl_context_properties[3] properties = [
        CL_CONTEXT_PLATFORM, <cl_context_properties>session.platform, 0]
    cdef void* context = NULL
    if status == 0:
        context = session.cl.clCreateContext(properties, devices.length // sizeof(void*),
                                             <void*>devices.data, NULL, NULL, &status)
    cdef Slot* slot = slot_fill(session, request.order.subject, A_CONTEXT, context, status)
    if slot != NULL and status == 0:
        slot.spare = session.cl.clCreateCommandQueue(context, (<void**>devices.data)[0], 0, &status)
        session.cl.clGetDeviceInfo((<void**>devices.data)[0], CL_DEVICE_HOST_UNIFIED_MEMORY,
                                   sizeof(slot.on_host), &slot.on_host, NULL)
    bytes_free(&devices)
    return status if slot != NULL else CL_OUT_OF_HOST_MEMORY


cdef void* make_image(Session* session, const Order* order, void* context,
                      int* status) noexcept nogil:
    cdef cl_image_format format = cl_image_format(order.values[2] >> 32, <uint32_t>order.values[2])
    cdef cl_image_desc shape
    memset(&shape, 0, sizeof(shape))
    shape.image_type, shape.image_width = order.values[1], order.region[0]
    shape.image_height, shape.image_depth = order.region[1], order.region[2]
    if shape.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY:
        shape.image_array_size, shape.image_height = shape.image_height, 1
    elif shape.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY:
        shape.image_array_size, shape.image_depth = shape.image_depth, 1
    elif shape.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER:
        shape.buffer = object_at(session, order.source.slot, A_MEMORY, status)
    if status[0]:
        return NULL
    return session.cl.clCreateImage(context, order.values[0] & DEVICE_ACCESS, &format, &shape, NULL,
                                    status)


cdef void* make(Session* session, const Order* order, int* status) noexcept nogil:
    cdef cl_buffer_region region = cl_buffer_region(order.values[2], order.values[1])
    cdef void* parent = object_at(session, order.parent,
                                  A_MEMORY if order.verb == SUB_BUFFER else A_CONTEXT, status)
    cdef void* device = (object_at(session, order.source.slot, A_DEVICE, status)
                         if order.verb == QUEUE else NULL)
    if status[0]:
        return NULL
    if order.verb == QUEUE:
        return session.cl.clCreateCommandQueue(parent, device, order.values[0], status)
    if order.verb == BUFFER:
        return session.cl.clCreateBuffer(parent, order.values[0] & DEVICE_ACCESS, order.values[1],
                                         NULL, status)
    if order.verb == SUB_BUFFER:
        return session.cl.clCreateSubBuffer(parent, order.values[0] & DEVICE_ACCESS,
                                            CL_BUFFER_CREATE_TYPE_REGION, &region, status)
    if order.verb == IMAGE:
        return make_image(session, order, parent, status)
    return session.cl.clCreateSampler(parent, order.values[0], order.values[1], order.values[2],
                                      status)


cdef void make_quietly(Session* session, const Order* order) noexcept nogil:
    cdef int kind = (A_QUEUE if order.verb == QUEUE else A_SAMPLER if order.verb == SAMPLER
                     else A_MEMORY)
    cdef int status = 0
    cdef void* made = make(session, order, &status)
    cdef Slot* slot = slot_fill(session, order.subject, kind, made, status)
    if slot == NULL:
        return
    slot.properties = order.values[0]
    if made != NULL and order.verb == IMAGE:
        session.cl.clGetImageInfo(made, CL_IMAGE_ELEMENT_SIZE, sizeof(size_t), &slot.element, NULL)
    if made != NULL and (order.verb == BUFFER or (order.verb == IMAGE and not order.source.slot)):
        slot_charge(session, slot, order.subject, session.slots[order.parent].on_host)
    if slot.object == NULL and kind == A_MEMORY:
        slot.unmade = <Order*>malloc(sizeof(Order))
        if slot.unmade != NULL:
            slot.unmade[0] = order[0]
