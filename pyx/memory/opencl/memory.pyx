"""OpenCL's MemoryOps table: buffers, copies and events."""
from libc.errno cimport EINVAL, ENOMEM
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from pyx.base.errors cimport fail
from pyx.includes.api cimport SKIFF_NO_STREAM, SKIFF_OPENCL, skiff_place
from pyx.includes.atomic cimport atomic_add
from pyx.includes.opencl cimport *
from pyx.includes.startup cimport at_load
from pyx.memory.backing cimport Backing
from pyx.memory.memory_ops cimport Address, Device
from pyx.memory.opencl.api cimport cl, opencl_check, opencl_number
from pyx.memory.opencl.context cimport (
    OpenClDevice, device_number, opencl_device_at, opencl_device_in, opencl_open, opencl_open_queue,
    opencl_start,
)
from pyx.memory.opencl.functions cimport opencl_add_functions


cdef enum:
    MAX_FILL_PATTERN = 16

cdef MemoryOps ops


cdef uint64_t buffer_number(void* buffer, unsigned name) noexcept nogil:
    return opencl_number(<void*>cl().clGetMemObjectInfo, buffer, name)


cdef int locate(const skiff_place* place, const char* at, int64_t low, int64_t high,
                Device** device) noexcept nogil:
    if place.buffer == NULL and high <= low:  # an empty array has no buffer
        device[0] = opencl_device_at(0)
        return 0
    cdef void* context = (<void*>buffer_number(place.buffer, CL_MEM_CONTEXT)
                          if place.buffer != NULL else NULL)
    if context == NULL:
        return fail(EINVAL, "an OpenCL place needs a cl_mem as its buffer")
    cdef int64_t size = buffer_number(place.buffer, CL_MEM_SIZE)
    cdef int64_t offset = <int64_t>at
    if high > low and (offset < 0 or low < -offset or high > size - offset):
        return fail(EINVAL, "bytes %ld to %ld lie outside their OpenCL buffer, which has %ld",
                    offset + low, offset + high, size)
    return opencl_device_in(context, place.stream if place.stream != SKIFF_NO_STREAM else NULL,
                            device)


cdef int allocate_pinned(Device* device, size_t length, char** out) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>device
    cdef int status = opencl_open(device)
    if status < 0:
        return status
    cdef void* buffer = cl().clCreateBuffer(
        opencl.context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, length, NULL, &status)
    if status == 0:
        out[0] = <char*>cl().clEnqueueMapBuffer(opencl.zeroing_queue, buffer, True, CL_MAP_READ
                                                | CL_MAP_WRITE, 0, length, 0, NULL, NULL, &status)
        if status != 0:
            cl().clReleaseMemObject(buffer)
    return opencl_check(status, "allocate pinned memory")


cdef int status_of(cl_event event) noexcept nogil:
    """Only a wait, which here returns at once, makes the work's results visible to other queues."""
    cdef int state = CL_COMPLETE
    return (cl().clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state,
                                NULL) or state or cl().clWaitForEvents(1, &event))


cdef int queue_zeros(void* queue, void* buffer, size_t offset, size_t length,
                     cl_event* event) noexcept nogil:
    cdef char zeros[MAX_FILL_PATTERN]
    cdef size_t alignment_bits = offset | length | sizeof(zeros)
    memset(zeros, 0, sizeof(zeros))
    return cl().clEnqueueFillBuffer(queue, buffer, zeros, alignment_bits & -alignment_bits, offset,
                                    length, 0, NULL, event)


cdef int allocate_zeros(OpenClDevice* opencl, size_t length, void** buffer) noexcept nogil:
    """A runtime allocates only at first use, so the zeroing is what detects a lack of memory."""
    cdef cl_event event = NULL
    cdef int status = 0
    buffer[0] = cl().clCreateBuffer(opencl.context, CL_MEM_READ_WRITE, length, NULL, &status)
    if status != 0:
        return status
    status = queue_zeros(opencl.zeroing_queue, buffer[0], 0, length, &event)
    if status == 0:
        if cl().clWaitForEvents(1, &event) != 0:
            status = min(status_of(event), 0) or CL_OUT_OF_RESOURCES
        cl().clReleaseEvent(event)
    if status != 0:
        cl().clReleaseMemObject(buffer[0])
    return status


cdef int allocate(Device* device, size_t length, Address* out) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>device
    cdef void* buffer = NULL
    cdef int status = opencl_open(device)
    if status < 0:
        return status
    length = max(length, <size_t>1)
    # Counted here, since a device in host memory takes any amount, until the process is killed.
    status = CL_MEM_OBJECT_ALLOCATION_FAILURE
    if length <= device.memory:
        if <uint64_t>atomic_add(&opencl.allocated, length) <= device.memory:
            status = allocate_zeros(opencl, length, &buffer)
        if status != 0:
            atomic_add(&opencl.allocated, -<int64_t>length)
    if status == 0:
        out[0] = Address(device, buffer, NULL)
    elif status in (CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY,
                    CL_INVALID_BUFFER_SIZE):
        return fail(ENOMEM, "%s has no room for %zu more bytes; it has %lu in all, and %lu for one "
                    "buffer", device.name, length, device.memory,
                    device_number(opencl.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE))
    return opencl_check(status, "allocate memory")


cdef void release(const Address* memory) noexcept nogil:
    if opencl_start() > 0:
        atomic_add(&(<OpenClDevice*>memory.device).allocated,
                   -<int64_t>buffer_number(memory.buffer, CL_MEM_SIZE))
        cl().clReleaseMemObject(memory.buffer)


cdef Backing backing_of(void* buffer) noexcept nogil:
    return Backing(buffer_number(buffer, CL_MEM_ASSOCIATED_MEMOBJECT) or <uint64_t>buffer,
                   buffer_number(buffer, CL_MEM_OFFSET))


cdef int copy(Device* device, void* queue, const Address* target, const Address* source,
              size_t length) noexcept nogil:
    cdef int status = min(opencl_start(), 0)
    if status < 0 or length == 0:
        return status
    if ((target.device != NULL and target.device != device)
            or (source.device != NULL and source.device != device)):
        return fail(EINVAL, "%s cannot copy straight to or from another context", device.name)
    if source.device == NULL:
        status = cl().clEnqueueWriteBuffer(queue, target.buffer, False, <size_t>target.at, length,
                                           source.at, 0, NULL, NULL)
    elif target.device == NULL:
        status = cl().clEnqueueReadBuffer(queue, source.buffer, False, <size_t>source.at, length,
                                          target.at, 0, NULL, NULL)
    else:
        status = cl().clEnqueueCopyBuffer(queue, source.buffer, target.buffer, <size_t>source.at,
                                          <size_t>target.at, length, 0, NULL, NULL)
    if status == CL_MEM_COPY_OVERLAP:
        return fail(EINVAL, "the two sides of a copy on %s overlap", device.name)
    return opencl_check(status or cl().clFlush(queue), "copy")


cdef int clear(Device* device, void* queue, const Address* target, size_t length) noexcept nogil:
    return min(opencl_start(), 0) or opencl_check(
        queue_zeros(queue, target.buffer, <size_t>target.at, length, NULL), "clear memory")


cdef int finish(Device* device, void* queue) noexcept nogil:
    return min(opencl_start(), 0) or opencl_check(cl().clFinish(queue), "finish a copy or a kernel")


cdef void release_event(Device* device, void* event) noexcept nogil:
    if event != NULL and opencl_start() > 0:
        cl().clReleaseEvent(event)


cdef int record_event(Device* device, void* queue, void** out) noexcept nogil:
    cdef cl_event event = NULL
    cdef int status = min(opencl_start(), 0)
    out[0] = NULL
    if status < 0 or queue == NULL:
        return status
    status = cl().clEnqueueMarkerWithWaitList(queue, 0, NULL, &event) or cl().clFlush(queue)
    if status == 0 and status_of(event) != CL_COMPLETE:
        out[0] = event
    else:
        release_event(device, event)
    return opencl_check(status, "follow the array's queue")


cdef int query_event(Device* device, void* event) noexcept nogil:
    cdef int status = opencl_start()
    if status < 0:
        return status
    status = status_of(event)
    if status < 0:
        return opencl_check(status, "finish the work on the array's queue")
    return status == CL_COMPLETE


cdef at_load fill_table() noexcept nogil:
    ops.code = SKIFF_OPENCL
    ops.name = "opencl"
    ops.start = opencl_start
    ops.device_at = opencl_device_at
    ops.locate = locate
    ops.open_queue = opencl_open_queue
    ops.allocate_pinned = allocate_pinned
    ops.allocate = ops.allocate_scratch = allocate
    ops.release = release
    ops.backing_of = backing_of
    ops.copy = copy
    ops.clear = clear
    ops.finish = finish
    ops.record_event = record_event
    ops.query_event = query_event
    ops.release_event = release_event
    opencl_add_functions(&ops)


cdef const MemoryOps* opencl_ops() noexcept nogil:
    return &ops
