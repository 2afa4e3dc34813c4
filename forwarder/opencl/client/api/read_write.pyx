"""Reads and writes of buffers and images."""
from forwarder.opencl.client.api.regions cimport (
    Box, box_resolve, check_host_access, use_box, use_pixels, use_range,
)
from forwarder.opencl.client.core.commands cimport command_init, submit
from forwarder.opencl.client.core.objects cimport lock_until_return
from forwarder.opencl.client.core.transfers cimport transfer_init
from forwarder.opencl.client.core.types cimport READS, WRITES, Command, Event, Memory, Queue
from forwarder.opencl.protocol cimport READ
from pyx.includes.opencl cimport *

# The arguments that all six calls share.
cdef struct Arguments:
    Queue* queue
    Memory* memory
    bint blocking
    const void* host
    unsigned wait_count
    Event** waits
    Event** event


cdef int finish(Command* command, const Arguments* args, int access, size_t width,
                const size_t* region, Box host) noexcept nogil:
    if args.host == NULL:
        return CL_INVALID_VALUE
    transfer_init(&command.transfer, <char*>args.host + host.start, access == READS, width, region,
                  host.row_pitch, host.slice_pitch)
    return check_host_access(args.memory, access) or submit(command, args.event, args.blocking)


cdef int transfer_range(Arguments args, unsigned type, int access, size_t offset,
                        size_t size) noexcept nogil:
    lock_until_return()
    cdef Command command
    return (command_init(&command, args.queue, type, READ, args.wait_count, args.waits)
            or use_range(&command, args.memory, access, offset, size)
            or finish(&command, &args, access, size, NULL, Box(0, 0, 0, 0)))


cdef int transfer_box(Arguments args, unsigned type, int access, const size_t* origin,
                      const size_t* host_origin, const size_t* region, Box box,
                      Box host) noexcept nogil:
    lock_until_return()
    cdef Command command
    return (command_init(&command, args.queue, type, READ, args.wait_count, args.waits)
            or use_box(&command, args.memory, access, origin, region, &box)
            or box_resolve(&host, host_origin, region)
            or finish(&command, &args, access, region[0], region, host))


cdef int transfer_pixels(Arguments args, unsigned type, int access, const size_t* origin,
                         const size_t* region, Box host) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef size_t[3] start = [0, 0, 0]
    cdef int status = (command_init(&command, args.queue, type, READ, args.wait_count, args.waits)
                       or use_pixels(&command, args.memory, access, origin, region))
    if status:
        return status
    cdef size_t[3] bytes = [region[0] * args.memory.element, region[1], region[2]]
    if args.memory.type == CL_MEM_OBJECT_IMAGE1D_ARRAY:
        host.row_pitch = host.slice_pitch or host.row_pitch
    if region[2] == 1:
        host.slice_pitch = 0
    return (box_resolve(&host, start, bytes)
            or finish(&command, &args, access, bytes[0], region, host))


cdef public int icd_EnqueueReadBuffer(
        Queue* queue, Memory* buffer, unsigned blocking, size_t offset, size_t size, void* host,
        unsigned count, Event** waits, Event** event) noexcept nogil:
    return transfer_range(Arguments(queue, buffer, blocking, host, count, waits, event),
                          CL_COMMAND_READ_BUFFER, READS, offset, size)


cdef public int icd_EnqueueWriteBuffer(
        Queue* queue, Memory* buffer, unsigned blocking, size_t offset, size_t size,
        const void* host, unsigned count, Event** waits, Event** event) noexcept nogil:
    return transfer_range(Arguments(queue, buffer, blocking, host, count, waits, event),
                          CL_COMMAND_WRITE_BUFFER, WRITES, offset, size)


cdef public int icd_EnqueueReadBufferRect(
        Queue* queue, Memory* buffer, unsigned blocking, const size_t* origin,
        const size_t* host_origin, const size_t* region, size_t row, size_t slice, size_t host_row,
        size_t host_slice, void* host, unsigned count, Event** waits, Event** event) noexcept nogil:
    return transfer_box(Arguments(queue, buffer, blocking, host, count, waits, event),
                        CL_COMMAND_READ_BUFFER_RECT, READS, origin, host_origin, region,
                        Box(row, slice, 0, 0), Box(host_row, host_slice, 0, 0))


cdef public int icd_EnqueueWriteBufferRect(
        Queue* queue, Memory* buffer, unsigned blocking, const size_t* origin,
        const size_t* host_origin, const size_t* region, size_t row, size_t slice, size_t host_row,
        size_t host_slice, const void* host, unsigned count, Event** waits,
        Event** event) noexcept nogil:
    return transfer_box(Arguments(queue, buffer, blocking, host, count, waits, event),
                        CL_COMMAND_WRITE_BUFFER_RECT, WRITES, origin, host_origin, region,
                        Box(row, slice, 0, 0), Box(host_row, host_slice, 0, 0))


cdef public int icd_EnqueueReadImage(
        Queue* queue, Memory* image, unsigned blocking, const size_t* origin, const size_t* region,
        size_t row, size_t slice, void* host, unsigned count, Event** waits,
        Event** event) noexcept nogil:
    return transfer_pixels(Arguments(queue, image, blocking, host, count, waits, event),
                           CL_COMMAND_READ_IMAGE, READS, origin, region, Box(row, slice, 0, 0))


cdef public int icd_EnqueueWriteImage(
        Queue* queue, Memory* image, unsigned blocking, const size_t* origin, const size_t* region,
        size_t row, size_t slice, const void* host, unsigned count, Event** waits,
        Event** event) noexcept nogil:
    return transfer_pixels(Arguments(queue, image, blocking, host, count, waits, event),
                           CL_COMMAND_WRITE_IMAGE, WRITES, origin, region, Box(row, slice, 0, 0))
