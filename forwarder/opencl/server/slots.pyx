"""The client's objects, by the numbers that it gave them."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport bytes_add, bytes_at, bytes_free
from forwarder.opencl.protocol cimport BUFFER, IMAGE, MAX_SLOTS, QUEUE, SAMPLER, SUB_BUFFER
from pyx.api cimport skiff_settings_number
from pyx.atomic cimport atomic_add, atomic_get

cdef enum:
    MAX_NESTING = 3  # an image on a sub-buffer of a buffer

cdef uint64_t charged  # by all the worker's sessions


cdef public uint64_t skiff_service_allocated() noexcept nogil:
    return atomic_get(&charged)


cdef Slot* slot_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil:
    cdef Slot* slot = &session.slots[number] if number < session.slot_count else NULL
    cdef Order* order = slot.unmade if slot != NULL else NULL
    if order != NULL and session.nesting < MAX_NESTING:
        slot.unmade = NULL
        session.nesting += 1
        make_quietly(session, order)
        session.nesting -= 1
        free(order)
    if slot != NULL and slot.kind == kind and slot.object != NULL:
        return slot
    status[0] = status[0] or (slot.fault if slot != NULL and slot.kind == kind else 0) or kind
    return NULL


cdef void* object_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil:
    cdef Slot* slot = slot_at(session, number, kind, status)
    return slot.object if slot != NULL else NULL


cdef Bytes objects_at(Session* session, const void* numbers, size_t size, int kind,
                      int* status) noexcept nogil:
    cdef Bytes objects = bytes_at(NULL, 0)
    cdef void* found
    cdef size_t at
    for at in range(size // sizeof(uint32_t)):
        found = object_at(session, (<const uint32_t*>numbers)[at], kind, status)
        bytes_add(&objects, &found, sizeof(found))
    if objects.failed:
        status[0] = CL_OUT_OF_HOST_MEMORY
    return objects


cdef void release(Session* session, int kind, void* object) noexcept nogil:
    if object == NULL:
        return
    if kind == A_MEMORY:
        session.cl.clReleaseMemObject(object)
    elif kind == A_QUEUE:
        if session.unflushed == object:  # releasing flushes it
            session.unflushed = NULL
        session.cl.clReleaseCommandQueue(object)
    elif kind == A_KERNEL:
        session.cl.clReleaseKernel(object)
    elif kind == A_PROGRAM:
        session.cl.clReleaseProgram(object)
    elif kind == A_SAMPLER:
        session.cl.clReleaseSampler(object)
    elif kind == A_CONTEXT:
        session.cl.clReleaseContext(object)
    else:
        session.cl.clReleaseDevice(object)


cdef void slot_clear(Session* session, uint64_t number) noexcept nogil:
    if number < session.slot_count:
        slot = &session.slots[number]
        release(session, A_QUEUE, slot.spare)
        release(session, slot.kind, slot.object)
        atomic_add(&charged, -slot.charge)
        free(slot.unmade)
        memset(slot, 0, sizeof(Slot))


cdef Slot* slot_fill(Session* session, uint64_t number, int kind, void* object,
                     int status) noexcept nogil:
    cdef size_t count = min(2 * number + 64, <uint64_t>MAX_SLOTS)
    cdef Slot* grown
    if session.slot_count <= number < MAX_SLOTS:
        grown = <Slot*>calloc(count, sizeof(Slot))  # whose pages cost nothing until they are used
        if grown != NULL:
            if session.slots != NULL:
                memcpy(grown, session.slots, session.slot_count * sizeof(Slot))
            free(session.slots)
            session.slots, session.slot_count = grown, count
    if number >= session.slot_count:
        release(session, kind, object)
        return NULL
    slot_clear(session, number)
    cdef Slot* slot = &session.slots[number]
    slot.kind, slot.object, slot.fault = kind, object, status
    return slot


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


cdef void charge(Session* session, Slot* slot, uint64_t number) noexcept nogil:
    # Drivers allocate at first use, so this is early enough.
    cdef uint64_t quota = <uint64_t>skiff_settings_number(session.settings, "memory_quota")
    session.cl.clGetMemObjectInfo(slot.object, CL_MEM_SIZE, sizeof(size_t), &slot.charge, NULL)
    if <uint64_t>atomic_add(&charged, slot.charge) > quota and quota != 0:
        slot_fill(session, number, A_MEMORY, NULL, CL_MEM_OBJECT_ALLOCATION_FAILURE)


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
        charge(session, slot, order.subject)
    if slot.object == NULL and kind == A_MEMORY:
        slot.unmade = <Order*>malloc(sizeof(Order))
        if slot.unmade != NULL:
            slot.unmade[0] = order[0]
