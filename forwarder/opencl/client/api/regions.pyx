"""Checks the ranges, boxes and pixels that commands name."""
from libc.string cimport memcmp, memcpy

from forwarder.opencl.client.api.memory cimport check_buffer, check_image
from forwarder.opencl.client.core.commands cimport command_use, next_operand
from forwarder.opencl.client.core.types cimport READS, WRITES, device_number
from forwarder.opencl.protocol cimport RECTANGLE, Operand
from pyx.includes.opencl cimport *


cdef int use_range(Command* command, Memory* buffer, int access, size_t offset,
                   size_t size) noexcept nogil:
    if check_buffer(buffer) or size == 0:
        return check_buffer(buffer) or CL_INVALID_VALUE
    next_operand(command).origin[0] = offset
    if command.request.region[0] == 0:  # otherwise the image has set it
        command.request.region[0] = size
    return command_use(command, buffer, access, offset, size)


cdef bint find_offset(const Box* box, size_t x, size_t y, size_t z, size_t* offset) noexcept nogil:
    cdef size_t rows, slices
    return not (multiply_overflows(y, box.row_pitch, &rows)
                or multiply_overflows(z, box.slice_pitch, &slices)
                or add_overflows(rows, slices, offset) or add_overflows(offset[0], x, offset))


cdef int box_resolve(Box* box, const size_t* origin, const size_t* region) noexcept nogil:
    cdef size_t plane = 0, span = 0
    if origin == NULL or region == NULL or not (region[0] and region[1] and region[2]):
        return CL_INVALID_VALUE
    box.row_pitch = box.row_pitch or region[0]
    if box.row_pitch < region[0] or multiply_overflows(region[1], box.row_pitch, &plane):
        return CL_INVALID_VALUE
    box.slice_pitch = box.slice_pitch or plane
    if (box.slice_pitch < plane or not find_offset(box, origin[0], origin[1], origin[2], &box.start)
            or not find_offset(box, region[0], region[1] - 1, region[2] - 1, &span)
            or add_overflows(box.start, span, &box.end)):
        return CL_INVALID_VALUE
    return 0


cdef int use_box(Command* command, Memory* buffer, int access, const size_t* origin,
                 const size_t* region, Box* box) noexcept nogil:
    cdef Operand* place = next_operand(command)
    cdef int status = check_buffer(buffer) or box_resolve(box, origin, region)
    if status or box.slice_pitch % box.row_pitch:
        return status or CL_INVALID_VALUE
    memcpy(place.origin, origin, sizeof(place.origin))
    memcpy(command.request.region, region, sizeof(command.request.region))
    place.row_pitch, place.slice_pitch = box.row_pitch, box.slice_pitch
    command.request.flags |= RECTANGLE
    if box.end - box.start != region[0] * region[1] * region[2]:
        access |= READS  # the bytes between its rows must be there too
    return command_use(command, buffer, access, box.start, box.end - box.start)


cdef bint boxes_overlap(Box one, Box other, const size_t* region) noexcept nogil:
    """Walks the rows of both boxes in address order."""
    cdef size_t rows = region[1] * region[2], ours = 0, theirs = 0, here, there
    while ours < rows and theirs < rows and one.start < other.end and other.start < one.end:
        here = one.start + ours // region[1] * one.slice_pitch + ours % region[1] * one.row_pitch
        there = (other.start + theirs // region[1] * other.slice_pitch
                 + theirs % region[1] * other.row_pitch)
        if here < there + region[0] and there < here + region[0]:
            return True
        ours, theirs = ours + (here < there), theirs + (there < here)
    return False


cdef int use_pixels(Command* command, Memory* image, int access, const size_t* origin,
                    const size_t* region) noexcept nogil:
    cdef int axis
    cdef size_t side
    if check_image(image):
        return CL_INVALID_MEM_OBJECT
    if image.context != command.queue.context:
        return CL_INVALID_CONTEXT
    if not device_number(command.queue.device, CL_DEVICE_IMAGE_SUPPORT):
        return CL_INVALID_OPERATION
    if origin == NULL or region == NULL:
        return CL_INVALID_VALUE
    for axis in range(3):
        side = image.sides[axis]
        if origin[axis] > side or not 0 < region[axis] <= side - origin[axis]:
            return CL_INVALID_VALUE
    memcpy(next_operand(command).origin, origin, sizeof(image.sides))
    memcpy(command.request.region, region, sizeof(image.sides))
    if memcmp(region, image.sides, sizeof(image.sides)) != 0:
        access |= READS  # an image moves whole
    return command_use(command, image, access, 0, image.size)


cdef size_t layer_pitch(const Memory* image) noexcept nogil:
    if image.type in (CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE3D):
        return image.slice_pitch
    return image.row_pitch if image.type == CL_MEM_OBJECT_IMAGE1D_ARRAY else 0


cdef int check_host_access(const Memory* memory, int access) noexcept nogil:
    if (access & READS and memory.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)
            or access & WRITES and memory.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS)):
        return CL_INVALID_OPERATION
    return 0
