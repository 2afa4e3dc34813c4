"""The table from the client's handles to native objects, and the creation of those objects."""
from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.common.serialize cimport bytes_add, bytes_free, bytes_view
from forwarder.opencl.protocol cimport BUFFER, IMAGE, MAX_HANDLES, QUEUE, SAMPLER, SUB_BUFFER
from pyx.includes.api cimport skiff_settings_number
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.opencl cimport *


cdef enum:
    MAX_NESTING = 3  # an image on a sub-buffer of a buffer

cdef uint64_t charged  # by all the worker's sessions


cdef public uint64_t skiff_service_allocated() noexcept nogil:
    return atomic_get(&charged)


cdef HandleEntry* handle_lookup(Session* session, uint64_t handle, int kind,
                                int* status) noexcept nogil:
    cdef HandleEntry* entry = &session.handles[handle] if handle < session.handle_count else NULL
    cdef Request* request = entry.retry if entry != NULL else NULL
    if request != NULL and session.nesting < MAX_NESTING:
        entry.retry = NULL
        session.nesting += 1
        create_async(session, request)
        session.nesting -= 1
        free(request)
    if entry != NULL and entry.kind == kind and entry.object != NULL:
        return entry
    status[0] = status[0] or (entry.error if entry != NULL and entry.kind == kind else 0) or kind
    return NULL


cdef void* object_at(Session* session, uint64_t handle, int kind, int* status) noexcept nogil:
    cdef HandleEntry* entry = handle_lookup(session, handle, kind, status)
    return entry.object if entry != NULL else NULL


cdef Bytes objects_at(Session* session, const void* handles, size_t size, int kind,
                      int* status) noexcept nogil:
    cdef Bytes objects = bytes_view(NULL, 0)
    cdef void* found
    cdef size_t at
    for at in range(size // sizeof(uint32_t)):
        found = object_at(session, (<const uint32_t*>handles)[at], kind, status)
        bytes_add(&objects, &found, sizeof(found))
    if objects.failed:
        status[0] = CL_OUT_OF_HOST_MEMORY
    return objects


cdef void release(Session* session, int kind, void* object) noexcept nogil:
    if object == NULL:
        return
    if kind == KIND_MEMORY:
        session.cl.clReleaseMemObject(object)
    elif kind == KIND_QUEUE:
        if session.unflushed == object:  # releasing flushes it
            session.unflushed = NULL
        session.cl.clReleaseCommandQueue(object)
    elif kind == KIND_KERNEL:
        session.cl.clReleaseKernel(object)
    elif kind == KIND_PROGRAM:
        session.cl.clReleaseProgram(object)
    elif kind == KIND_SAMPLER:
        session.cl.clReleaseSampler(object)
    elif kind == KIND_CONTEXT:
        session.cl.clReleaseContext(object)
    else:
        session.cl.clReleaseDevice(object)


cdef void handle_clear(Session* session, uint64_t handle) noexcept nogil:
    if handle < session.handle_count:
        entry = &session.handles[handle]
        release(session, KIND_QUEUE, entry.internal_queue)
        release(session, entry.kind, entry.object)
        atomic_add(&charged, -entry.charge)
        skiff_memory_unreserve(entry.charge if entry.on_host else 0)
        free(entry.retry)
        memset(entry, 0, sizeof(HandleEntry))


cdef int handle_set(Session* session, uint64_t handle, int kind, void* object,
                    int status) noexcept nogil:
    cdef size_t count = min(2 * handle + 64, <uint64_t>MAX_HANDLES)
    cdef HandleEntry* grown
    if session.handle_count <= handle < MAX_HANDLES:
        # Its pages cost nothing until they are used.
        grown = <HandleEntry*>calloc(count, sizeof(HandleEntry))
        if grown != NULL:
            if session.handles != NULL:
                memcpy(grown, session.handles, session.handle_count * sizeof(HandleEntry))
            free(session.handles)
            session.handles, session.handle_count = grown, count
    if handle >= session.handle_count:
        release(session, kind, object)
        return CL_OUT_OF_HOST_MEMORY
    handle_clear(session, handle)
    cdef HandleEntry* entry = &session.handles[handle]
    entry.kind, entry.object, entry.error = kind, object, status
    return status


# Counts the memory object against memory_quota and, if `on_host`, the cgroup's memory limit. It
# releases the object if either is exceeded.
cdef void handle_charge(Session* session, HandleEntry* entry, uint64_t handle,
                        bint on_host) noexcept nogil:
    # Drivers allocate at first use, so this is early enough.
    cdef uint64_t quota = <uint64_t>skiff_settings_number(session.settings, "memory_quota")
    session.cl.clGetMemObjectInfo(entry.object, CL_MEM_SIZE, sizeof(size_t), &entry.charge, NULL)
    entry.on_host = on_host and skiff_memory_reserve(NULL, entry.charge) == 0
    if ((<uint64_t>atomic_add(&charged, entry.charge) > quota and quota != 0)
            or entry.on_host != on_host):
        handle_set(session, handle, KIND_MEMORY, NULL, CL_MEM_OBJECT_ALLOCATION_FAILURE)


# Creating contexts, queues, memory objects and samplers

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
    status = handle_set(session, call.request.subject, KIND_CONTEXT, context, status)
    if status == 0:
        entry = &session.handles[call.request.subject]
        entry.internal_queue = session.cl.clCreateCommandQueue(context, (<void**>devices.data)[0],
                                                               0, &status)
        session.cl.clGetDeviceInfo((<void**>devices.data)[0], CL_DEVICE_HOST_UNIFIED_MEMORY,
                                   sizeof(entry.on_host), &entry.on_host, NULL)
    bytes_free(&devices)
    return status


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
    handle_set(session, request.subject, kind, object, status)
    if request.subject >= session.handle_count:
        return
    cdef HandleEntry* entry = &session.handles[request.subject]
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
