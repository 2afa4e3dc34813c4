"""Checks a launch as its device would, and packs its arguments."""
from libc.stdint cimport uint32_t

from forwarder.opencl.client.api.kernel_info cimport variant_for
from forwarder.opencl.client.api.kernels cimport local_memory_of
from forwarder.opencl.client.core.commands cimport command_init, command_use, submit
from forwarder.opencl.client.core.objects cimport check, check_pointer, lock_until_return
from forwarder.opencl.client.core.types cimport (
    READS, WRITES, Argument, Command, Device, Event, Kernel, Memory, Object, Queue, Use, Variant,
    device_number,
)
from forwarder.opencl.common.serialize cimport Bytes, bytes_reserve, info_add
from forwarder.opencl.protocol cimport BY_HANDLE, LAUNCH, Request
from pyx.includes.opencl cimport *

cdef struct Range:
    unsigned dimensions
    const size_t* offset
    const size_t* size
    const size_t* group

cdef Bytes arguments, uses  # reused by every launch


cdef int check_group(const Request* request, const Variant* variant,
                     const Device* device) noexcept nogil:
    cdef const size_t* group = &request.target.origin[0]
    cdef size_t items = 1
    cdef int axis
    if group[0] == 0:
        return CL_INVALID_WORK_GROUP_SIZE if variant.required_group[0] else 0
    for axis in range(3):
        if (group[axis] == 0 or request.region[axis] % group[axis]
                or variant.required_group[axis] not in (0, group[axis])):
            return CL_INVALID_WORK_GROUP_SIZE
        if group[axis] > max(device.group_limits[axis], <size_t>1):
            return CL_INVALID_WORK_ITEM_SIZE
        items *= group[axis]
    # NVIDIA's driver runs larger groups than it reports for the kernel.
    if items > variant.max_group and items > device_number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE):
        return CL_INVALID_WORK_GROUP_SIZE
    return 0


cdef int take_range(Request* request, Range range_) noexcept nogil:
    cdef unsigned axis
    cdef size_t end
    cdef bint given
    if not 1 <= range_.dimensions <= 3:
        return CL_INVALID_WORK_DIMENSION
    if range_.size == NULL:
        return CL_INVALID_GLOBAL_WORK_SIZE
    request.values[0] = range_.dimensions
    for axis in range(3):
        given = axis < range_.dimensions
        request.region[axis] = range_.size[axis] if given else 1
        request.source.origin[axis] = range_.offset[axis] if given and range_.offset != NULL else 0
        if range_.group != NULL:
            request.target.origin[axis] = range_.group[axis] if given else 1
        if request.region[axis] == 0:
            return CL_INVALID_GLOBAL_WORK_SIZE
        if add_overflows(request.region[axis], request.source.origin[axis], &end):
            return CL_INVALID_GLOBAL_OFFSET
    return CL_INVALID_WORK_GROUP_SIZE if range_.group != NULL and range_.group[0] == 0 else 0


cdef void use_object(Command* command, Object* object) noexcept nogil:
    command.uses[command.use_count] = Use(object, 0, 0, 0)
    command.use_count += 1


cdef int pack_object(Command* command, const Kernel* kernel, unsigned index) noexcept nogil:
    cdef Memory* memory = (<Memory**>kernel.arguments[index].value.data)[0]
    cdef Object* object = <Object*>memory
    cdef int status = 0
    if check_pointer(object, KIND_MEMORY) == 0:
        status = command_use(command, memory, READS if kernel.function.parameters[index].read_only
                             or memory.flags & CL_MEM_READ_ONLY else READS | WRITES, 0, memory.size)
    elif check_pointer(object, KIND_SAMPLER) == 0:
        use_object(command, object)
    else:  # it has been released
        return CL_INVALID_KERNEL_ARGS
    cdef uint32_t[2] words = [object.handle, object.kind]
    info_add(&arguments, BY_HANDLE, index, words, sizeof(words))
    return status


cdef int pack_arguments(Command* command, Kernel* kernel) noexcept nogil:
    cdef const Argument* argument
    cdef unsigned index
    cdef int status = 0
    arguments.length, arguments.failed = 0, False
    if not bytes_reserve(&uses, (kernel.function.parameter_count + 1) * sizeof(Use)):
        return CL_OUT_OF_HOST_MEMORY
    command.uses = <Use*>uses.data
    for index in range(kernel.function.parameter_count):
        argument = &kernel.arguments[index]
        if argument.name == BY_HANDLE:
            status = status or pack_object(command, kernel, index)
        elif argument.name:
            info_add(&arguments, argument.name, index, argument.value.data, argument.value.length)
        else:
            return CL_INVALID_KERNEL_ARGS
    use_object(command, &kernel.head)
    command.payload = arguments
    return status


cdef int launch(Queue* queue, Kernel* kernel, unsigned type, Range range_, unsigned count,
                Event** waits, Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef int status = (command_init(&command, queue, type, LAUNCH, count, waits)
                       or check(kernel, KIND_KERNEL))
    if status or kernel.program.context != queue.context:
        return status or CL_INVALID_CONTEXT
    cdef const Variant* variant = variant_for(kernel.program, kernel.function, queue.device)
    if queue.device.node.lost or variant == NULL:
        return NODE_LOST if queue.device.node.lost else CL_INVALID_PROGRAM_EXECUTABLE
    status = (pack_arguments(&command, kernel) or take_range(&command.request, range_)
              or check_group(&command.request, variant, queue.device))
    if status or local_memory_of(kernel, variant) > queue.device.local_memory:
        return status or CL_OUT_OF_RESOURCES
    command.request.source.handle = variant.handle
    return submit(&command, event, False)


cdef public int icd_EnqueueNDRangeKernel(
        Queue* queue, Kernel* kernel, unsigned dimensions, const size_t* offset, const size_t* size,
        const size_t* group, unsigned count, Event** waits, Event** event) noexcept nogil:
    return launch(queue, kernel, CL_COMMAND_NDRANGE_KERNEL, Range(dimensions, offset, size, group),
                  count, waits, event)


cdef public int icd_EnqueueTask(Queue* queue, Kernel* kernel, unsigned count, Event** waits,
                                Event** event) noexcept nogil:
    cdef size_t one = 1
    return launch(queue, kernel, CL_COMMAND_TASK, Range(1, NULL, &one, &one), count, waits, event)
