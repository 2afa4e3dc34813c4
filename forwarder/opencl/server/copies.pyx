"""Picks OpenCL's call for a read, a write, a copy or a fill, by what its ends are."""
from forwarder.opencl.cl cimport *
from forwarder.opencl.protocol cimport COLOUR_SIZE, RECTANGLE, Place
from forwarder.opencl.server.model cimport Slot
from forwarder.opencl.server.slots cimport slot_at


cdef int part_of(Session* session, const Order* order, bint reading, Part* part) noexcept nogil:
    cdef int status = 0, axis
    cdef Slot* slot = slot_at(session, order.source.slot, A_MEMORY, &status)
    if status:
        return status
    part.memory, part.is_image, part.reading = slot.object, slot.element != 0, reading
    part.is_linear = not (part.is_image or order.traits & RECTANGLE)
    part.order, part.length = order[0], slot.element or 1
    for axis in range(1 if part.is_linear else 3):
        if multiply_overflows(part.length, order.region[axis], &part.length):
            return CL_INVALID_VALUE
    return 0 if part.length else CL_INVALID_VALUE


cdef int enqueue_part(Session* session, Enqueue how, const Part* part, void* host) noexcept nogil:
    cdef const cl_icd_dispatch* cl = session.cl
    cdef const Place* at = &part.order.source
    cdef const size_t* region = &part.order.region[0]
    cdef size_t[3] start = [0, 0, 0]
    if part.is_linear and part.reading:
        return cl.clEnqueueReadBuffer(how.queue, part.memory, False, at.origin[0], part.length,
                                      host, how.count, how.waits, how.event)
    if part.is_linear:
        return cl.clEnqueueWriteBuffer(how.queue, part.memory, False, at.origin[0], part.length,
                                       host, how.count, how.waits, how.event)
    if part.is_image and part.reading:
        return cl.clEnqueueReadImage(how.queue, part.memory, False, at.origin, region, 0, 0, host,
                                     how.count, how.waits, how.event)
    if part.is_image:
        return cl.clEnqueueWriteImage(how.queue, part.memory, False, at.origin, region, 0, 0, host,
                                      how.count, how.waits, how.event)
    if part.reading:
        return cl.clEnqueueReadBufferRect(
            how.queue, part.memory, False, at.origin, start, region, at.row_pitch, at.slice_pitch,
            0, 0, host, how.count, how.waits, how.event)
    return cl.clEnqueueWriteBufferRect(
        how.queue, part.memory, False, at.origin, start, region, at.row_pitch, at.slice_pitch, 0, 0,
        host, how.count, how.waits, how.event)


cdef int enqueue_copy(Session* session, Enqueue how, const Order* order) noexcept nogil:
    cdef const cl_icd_dispatch* cl = session.cl
    cdef int status = 0
    cdef Slot* source = slot_at(session, order.source.slot, A_MEMORY, &status)
    cdef Slot* target = slot_at(session, order.target.slot, A_MEMORY, &status)
    cdef const size_t* start = &order.source.origin[0]
    cdef const size_t* end = &order.target.origin[0]
    if status:
        return status
    if source.element and target.element:
        return cl.clEnqueueCopyImage(how.queue, source.object, target.object, start, end,
                                     order.region, how.count, how.waits, how.event)
    if source.element:
        return cl.clEnqueueCopyImageToBuffer(how.queue, source.object, target.object, start,
                                             order.region, end[0], how.count, how.waits, how.event)
    if target.element:
        return cl.clEnqueueCopyBufferToImage(how.queue, source.object, target.object, start[0], end,
                                             order.region, how.count, how.waits, how.event)
    if order.traits & RECTANGLE:
        return cl.clEnqueueCopyBufferRect(
            how.queue, source.object, target.object, start, end, order.region,
            order.source.row_pitch, order.source.slice_pitch, order.target.row_pitch,
            order.target.slice_pitch, how.count, how.waits, how.event)
    return cl.clEnqueueCopyBuffer(how.queue, source.object, target.object, start[0], end[0],
                                  order.region[0], how.count, how.waits, how.event)


cdef int enqueue_fill(Session* session, Enqueue how, const Order* order, const char* pattern,
                      size_t size) noexcept nogil:
    cdef int status = 0
    cdef Slot* target = slot_at(session, order.source.slot, A_MEMORY, &status)
    if status or (target.element and size != COLOUR_SIZE):
        return status or CL_INVALID_VALUE
    if target.element:
        return session.cl.clEnqueueFillImage(how.queue, target.object, pattern, order.source.origin,
                                             order.region, how.count, how.waits, how.event)
    return session.cl.clEnqueueFillBuffer(
        how.queue, target.object, pattern, size, order.source.origin[0], order.region[0], how.count,
        how.waits, how.event)
