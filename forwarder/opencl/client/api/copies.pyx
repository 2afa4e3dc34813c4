"""Copies, fills and clEnqueueMigrateMemObjects, none of which touch the program's memory."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc

from forwarder.opencl.client.api.regions cimport Box, boxes_overlap, use_box, use_pixels, use_range
from forwarder.opencl.client.core.commands cimport command_init, command_use, submit
from forwarder.opencl.client.core.objects cimport check, lock_until_return
from forwarder.opencl.client.core.types cimport READS, WRITES, Command, Event, Memory, Queue, Use
from forwarder.opencl.common.serialize cimport bytes_add, bytes_free, bytes_view
from forwarder.opencl.protocol cimport COLOUR_SIZE, COPY, FILL, MIGRATE
from pyx.includes.opencl cimport *

cdef enum:
    MAX_PATTERN = 128


cdef int check_no_overlap(const Use* uses) noexcept nogil:
    if ((<Memory*>uses[0].object).root == (<Memory*>uses[1].object).root
            and uses[0].start < uses[1].end and uses[1].start < uses[0].end):
        return CL_MEM_COPY_OVERLAP
    return 0


cdef public int icd_EnqueueCopyBuffer(
        Queue* queue, Memory* source, Memory* target, size_t source_offset, size_t target_offset,
        size_t size, unsigned count, Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    return (command_init(&command, queue, CL_COMMAND_COPY_BUFFER, COPY, count, waits)
            or check(target, KIND_MEMORY) or use_range(&command, source, READS, source_offset, size)
            or use_range(&command, target, WRITES, target_offset, size)
            or check_no_overlap(command.uses) or submit(&command, event, False))


cdef public int icd_EnqueueCopyBufferRect(
        Queue* queue, Memory* source, Memory* target, const size_t* source_origin,
        const size_t* target_origin, const size_t* region, size_t source_row, size_t source_slice,
        size_t target_row, size_t target_slice, unsigned count, Event** waits,
        Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef Box one = Box(source_row, source_slice, 0, 0), other = Box(target_row, target_slice, 0, 0)
    cdef int status = (command_init(&command, queue, CL_COMMAND_COPY_BUFFER_RECT, COPY, count,
                                    waits) or check(target, KIND_MEMORY)
                       or use_box(&command, source, READS, source_origin, region, &one)
                       or use_box(&command, target, WRITES, target_origin, region, &other))
    if status:
        return status
    if source == target and (one.row_pitch != other.row_pitch
                             and one.slice_pitch != other.slice_pitch):
        return CL_INVALID_VALUE
    one.start, one.end = command.uses[0].start, command.uses[0].end
    other.start, other.end = command.uses[1].start, command.uses[1].end
    if source.root == target.root and boxes_overlap(one, other, region):
        return CL_MEM_COPY_OVERLAP
    return submit(&command, event, False)


cdef public int icd_EnqueueCopyImage(
        Queue* queue, Memory* source, Memory* target, const size_t* source_origin,
        const size_t* target_origin, const size_t* region, unsigned count, Event** waits,
        Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef int axis
    cdef int status = (command_init(&command, queue, CL_COMMAND_COPY_IMAGE, COPY, count, waits)
                       or use_pixels(&command, source, READS, source_origin, region)
                       or use_pixels(&command, target, WRITES, target_origin, region))
    if status:
        return status
    if source.channel_order != target.channel_order or source.channel_type != target.channel_type:
        return CL_IMAGE_FORMAT_MISMATCH
    cdef bint overlap = source == target
    for axis in range(3):
        overlap &= (source_origin[axis] < target_origin[axis] + region[axis]
                    and target_origin[axis] < source_origin[axis] + region[axis])
    return CL_MEM_COPY_OVERLAP if overlap else submit(&command, event, False)


cdef inline size_t bytes_of(const Memory* image, const size_t* region) noexcept nogil:
    if check(image, KIND_MEMORY) or region == NULL:
        return 1  # the image's check will refuse it
    return image.element * region[0] * region[1] * region[2] or 1


cdef public int icd_EnqueueCopyImageToBuffer(
        Queue* queue, Memory* image, Memory* buffer, const size_t* origin, const size_t* region,
        size_t offset, unsigned count, Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    return (command_init(&command, queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, COPY, count, waits)
            or use_pixels(&command, image, READS, origin, region)
            or use_range(&command, buffer, WRITES, offset, bytes_of(image, region))
            or (CL_INVALID_MEM_OBJECT if image.parent == buffer
                else submit(&command, event, False)))


cdef public int icd_EnqueueCopyBufferToImage(
        Queue* queue, Memory* buffer, Memory* image, size_t offset, const size_t* origin,
        const size_t* region, unsigned count, Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    return (command_init(&command, queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, COPY, count, waits)
            or use_range(&command, buffer, READS, offset, bytes_of(image, region))
            or use_pixels(&command, image, WRITES, origin, region)
            or (CL_INVALID_MEM_OBJECT if image.parent == buffer
                else submit(&command, event, False)))


cdef public int icd_EnqueueFillBuffer(
        Queue* queue, Memory* buffer, const void* pattern, size_t pattern_size, size_t offset,
        size_t size, unsigned count, Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef int status = (command_init(&command, queue, CL_COMMAND_FILL_BUFFER, FILL, count, waits)
                       or use_range(&command, buffer, WRITES, offset, size))
    if status or (pattern == NULL or not 0 < pattern_size <= MAX_PATTERN
                  or (pattern_size | offset | size) & (pattern_size - 1)):
        return status or CL_INVALID_VALUE
    command.payload = bytes_view(pattern, pattern_size)
    return submit(&command, event, False)


cdef public int icd_EnqueueFillImage(
        Queue* queue, Memory* image, const void* colour, const size_t* origin, const size_t* region,
        unsigned count, Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef int status = (command_init(&command, queue, CL_COMMAND_FILL_IMAGE, FILL, count, waits)
                       or use_pixels(&command, image, WRITES, origin, region))
    if status or colour == NULL:
        return status or CL_INVALID_VALUE
    command.payload = bytes_view(colour, COLOUR_SIZE)
    return submit(&command, event, False)


cdef int use_migrated(Command* command, unsigned count, Memory** objects,
                      uint64_t flags) noexcept nogil:
    """Migrating to the host moves nothing, since no command reads the object there."""
    cdef int access = WRITES if flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED else READS
    cdef int status = 0
    cdef unsigned at
    if count == 0 or objects == NULL or flags & ~<uint64_t>(
            CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED):
        return CL_INVALID_VALUE
    for at in range(count):
        status = check(objects[at], KIND_MEMORY) or command_use(
            command, objects[at], 0 if flags & CL_MIGRATE_MEM_OBJECT_HOST else access, 0,
            objects[at].size)
        if status:
            return status
        bytes_add(&command.payload, &objects[at].head.handle, sizeof(uint32_t))
    command.request.values[0] = flags
    return 0


cdef public int icd_EnqueueMigrateMemObjects(
        Queue* queue, unsigned object_count, Memory** objects, uint64_t flags, unsigned count,
        Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef Use* uses = <Use*>malloc((<size_t>object_count + 1) * sizeof(Use))
    cdef int status = command_init(&command, queue, CL_COMMAND_MIGRATE_MEM_OBJECTS, MIGRATE, count,
                                   waits) if uses != NULL else CL_OUT_OF_HOST_MEMORY
    if status == 0:
        command.uses = uses
        status = (use_migrated(&command, object_count, objects, flags)
                  or submit(&command, event, False))
        bytes_free(&command.payload)
    free(uses)
    return status
