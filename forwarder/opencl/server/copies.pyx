"""Picks the OpenCL call for a read, a write, a copy or a fill, by the kinds of its operands."""
from forwarder.opencl.protocol cimport COLOUR_SIZE, RECTANGLE, Operand
from forwarder.opencl.server.handles cimport handle_lookup
from forwarder.opencl.server.types cimport HandleEntry
from pyx.includes.opencl cimport *


cdef int part_of(Session* session, const Request* request, bint reading, Part* part) noexcept nogil:
    cdef int status = 0, axis
    cdef HandleEntry* entry = handle_lookup(session, request.source.handle, KIND_MEMORY, &status)
    if status:
        return status
    part.memory, part.is_image, part.reading = entry.object, entry.element != 0, reading
    part.is_linear = not (part.is_image or request.flags & RECTANGLE)
    part.request, part.length = request[0], entry.element or 1
    for axis in range(1 if part.is_linear else 3):
        if multiply_overflows(part.length, request.region[axis], &part.length):
            return CL_INVALID_VALUE
    return 0 if part.length else CL_INVALID_VALUE


cdef int enqueue_read_write(Session* session, EnqueueArgs args, const Part* part,
                            void* host) noexcept nogil:
    cdef const cl_icd_dispatch* cl = session.cl
    cdef const Operand* at = &part.request.source
    cdef const size_t* region = &part.request.region[0]
    cdef size_t[3] start = [0, 0, 0]
    if part.is_linear and part.reading:
        return cl.clEnqueueReadBuffer(args.queue, part.memory, False, at.origin[0], part.length,
                                      host, args.count, args.waits, args.event)
    if part.is_linear:
        return cl.clEnqueueWriteBuffer(args.queue, part.memory, False, at.origin[0], part.length,
                                       host, args.count, args.waits, args.event)
    if part.is_image and part.reading:
        return cl.clEnqueueReadImage(args.queue, part.memory, False, at.origin, region, 0, 0, host,
                                     args.count, args.waits, args.event)
    if part.is_image:
        return cl.clEnqueueWriteImage(args.queue, part.memory, False, at.origin, region, 0, 0, host,
                                      args.count, args.waits, args.event)
    if part.reading:
        return cl.clEnqueueReadBufferRect(args.queue, part.memory, False, at.origin, start, region,
                                          at.row_pitch, at.slice_pitch, 0, 0, host, args.count,
                                          args.waits, args.event)
    return cl.clEnqueueWriteBufferRect(args.queue, part.memory, False, at.origin, start,
                                       region, at.row_pitch, at.slice_pitch, 0, 0, host, args.count,
                                       args.waits, args.event)


cdef int enqueue_copy(Session* session, EnqueueArgs args, const Request* request) noexcept nogil:
    cdef const cl_icd_dispatch* cl = session.cl
    cdef int status = 0
    cdef HandleEntry* source = handle_lookup(session, request.source.handle, KIND_MEMORY, &status)
    cdef HandleEntry* target = handle_lookup(session, request.target.handle, KIND_MEMORY, &status)
    cdef const size_t* start = &request.source.origin[0]
    cdef const size_t* end = &request.target.origin[0]
    if status:
        return status
    if source.element and target.element:
        return cl.clEnqueueCopyImage(args.queue, source.object, target.object, start, end,
                                     request.region, args.count, args.waits, args.event)
    if source.element:
        return cl.clEnqueueCopyImageToBuffer(args.queue, source.object, target.object, start,
                                             request.region, end[0], args.count, args.waits,
                                             args.event)
    if target.element:
        return cl.clEnqueueCopyBufferToImage(args.queue, source.object, target.object,
                                             start[0], end, request.region, args.count, args.waits,
                                             args.event)
    if request.flags & RECTANGLE:
        return cl.clEnqueueCopyBufferRect(
            args.queue, source.object, target.object, start, end, request.region,
            request.source.row_pitch, request.source.slice_pitch, request.target.row_pitch,
            request.target.slice_pitch, args.count, args.waits, args.event)
    return cl.clEnqueueCopyBuffer(args.queue, source.object, target.object, start[0], end[0],
                                  request.region[0], args.count, args.waits, args.event)


cdef int enqueue_fill(Session* session, EnqueueArgs args, const Request* request,
                      const char* pattern, size_t size) noexcept nogil:
    cdef int status = 0
    cdef HandleEntry* target = handle_lookup(session, request.source.handle, KIND_MEMORY, &status)
    if status or (target.element and size != COLOUR_SIZE):
        return status or CL_INVALID_VALUE
    if target.element:
        return session.cl.clEnqueueFillImage(args.queue, target.object, pattern,
                                             request.source.origin, request.region, args.count,
                                             args.waits, args.event)
    return session.cl.clEnqueueFillBuffer(args.queue, target.object, pattern, size,
                                          request.source.origin[0], request.region[0], args.count,
                                          args.waits, args.event)
