"""Creates native contexts, queues, memory objects and samplers."""
from libc.stdint cimport uint32_t
from libc.stdlib cimport malloc
from libc.string cimport memset

from forwarder.opencl.common.serialize cimport Bytes, bytes_free
from forwarder.opencl.protocol cimport BUFFER, IMAGE, QUEUE, SAMPLER, SUB_BUFFER
from forwarder.opencl.server.handles cimport handle_charge, handle_set, object_at, objects_at
from forwarder.opencl.server.types cimport HandleEntry
from pyx.includes.opencl cimport *


cdef int create_context(Session* session, const Call* call) noexcept nogil:
    cdef int status = 0
    cdef Bytes devices = objects_at(session, call.payload.data, call.payload.length, KIND_DEVICE,
                                    &status)
    cdef cl_context_properties[3] properties = [
        CL_CONTEXT_PLATFORM, <cl_context_properties>session.platform, 0]
    cdef void* context = NULL
    if status == 0:
        context = session.cl.clCreateContext(properties, devices.length // sizeof(void*),
                                             <void*>devices.data, NULL, NULL, &status)
    cdef HandleEntry* entry = handle_set(session, call.request.subject, KIND_CONTEXT, context,
                                         status)
    if entry != NULL and status == 0:
        entry.internal_queue = session.cl.clCreateCommandQueue(context, (<void**>devices.data)[0],
                                                               0, &status)
        session.cl.clGetDeviceInfo((<void**>devices.data)[0], CL_DEVICE_HOST_UNIFIED_MEMORY,
                                   sizeof(entry.on_host), &entry.on_host, NULL)
    bytes_free(&devices)
    return status if entry != NULL else CL_OUT_OF_HOST_MEMORY


cdef void* create_image(Session* session, const Request* request, void* context,
                        int* status) noexcept nogil:
    cdef cl_image_format format = cl_image_format(request.values[2] >> 32,
                                                  <uint32_t>request.values[2])
    cdef cl_image_desc shape
    memset(&shape, 0, sizeof(shape))
    shape.image_type, shape.image_width = request.values[1], request.region[0]
    shape.image_height, shape.image_depth = request.region[1], request.region[2]
    if shape.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY:
        shape.image_array_size, shape.image_height = shape.image_height, 1
    elif shape.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY:
        shape.image_array_size, shape.image_depth = shape.image_depth, 1
    elif shape.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER:
        shape.buffer = object_at(session, request.source.handle, KIND_MEMORY, status)
    if status[0]:
        return NULL
    return session.cl.clCreateImage(context, request.values[0] & DEVICE_ACCESS, &format, &shape,
                                    NULL, status)


cdef void* create_object(Session* session, const Request* request, int* status) noexcept nogil:
    cdef cl_buffer_region region = cl_buffer_region(request.values[2], request.values[1])
    cdef int parent_kind = KIND_MEMORY if request.opcode == SUB_BUFFER else KIND_CONTEXT
    cdef void* parent = object_at(session, request.parent, parent_kind, status)
    cdef void* device = (object_at(session, request.source.handle, KIND_DEVICE, status)
                         if request.opcode == QUEUE else NULL)
    if status[0]:
        return NULL
    if request.opcode == QUEUE:
        return session.cl.clCreateCommandQueue(parent, device, request.values[0], status)
    if request.opcode == BUFFER:
        return session.cl.clCreateBuffer(parent, request.values[0] & DEVICE_ACCESS,
                                         request.values[1], NULL, status)
    if request.opcode == SUB_BUFFER:
        return session.cl.clCreateSubBuffer(parent, request.values[0] & DEVICE_ACCESS,
                                            CL_BUFFER_CREATE_TYPE_REGION, &region, status)
    if request.opcode == IMAGE:
        return create_image(session, request, parent, status)
    return session.cl.clCreateSampler(parent, request.values[0], request.values[1],
                                      request.values[2], status)


cdef void create_async(Session* session, const Request* request) noexcept nogil:
    cdef int kind = (KIND_QUEUE if request.opcode == QUEUE
                     else KIND_SAMPLER if request.opcode == SAMPLER else KIND_MEMORY)
    cdef int status = 0
    cdef void* object = create_object(session, request, &status)
    cdef HandleEntry* entry = handle_set(session, request.subject, kind, object, status)
    if entry == NULL:
        return
    entry.properties = request.values[0]
    if object != NULL and request.opcode == IMAGE:
        session.cl.clGetImageInfo(object, CL_IMAGE_ELEMENT_SIZE, sizeof(size_t), &entry.element,
                                  NULL)
    if object != NULL and (request.opcode == BUFFER
                           or (request.opcode == IMAGE and not request.source.handle)):
        handle_charge(session, entry, request.subject, session.handles[request.parent].on_host)
    if entry.object == NULL and kind == KIND_MEMORY:
        entry.retry = <Request*>malloc(sizeof(Request))
        if entry.retry != NULL:
            entry.retry[0] = request[0]
