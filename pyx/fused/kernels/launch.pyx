"""Runs a user's kernel on the host or on a device queue. kernel.pxd declares the functions."""
from libc.errno cimport EINVAL
from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uint8_t
from libc.string cimport memmove

from pyx.base.errors cimport fail
from pyx.fused.compile.codegen cimport portable_write
from pyx.fused.compile.programs cimport (
    PREBUILT_BINARY, WHOLE_SOURCE, Build, ProgramSpec, build_find, program_build,
    program_from_writer,
)
from pyx.fused.kernels.arguments cimport (
    Call, add_address, add_memory, add_number, divided_up, group_size, launch_groups,
    reserve_arguments,
)
from pyx.fused.kernels.installed cimport installed_call, installed_check
from pyx.fused.kernels.kernel cimport Kernel, Parameter
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_CUDA, SKIFF_CUDA_C, SKIFF_FLOAT64, SKIFF_INSTALLED, SKIFF_MAX_PARAMETERS, SKIFF_OPENCL,
    SKIFF_OPENCL_BINARY, SKIFF_POINTER, SKIFF_PORTABLE,
)
from pyx.memory.device_queue cimport (
    DeviceQueue, device_queue_copy, device_queue_finish, device_queue_launch,
)
from pyx.memory.memory_ops cimport Address, Device, Grid, Value
from pyx.memory.span cimport Row, Span, span_row


cdef enum:
    FILTER_BATCH = 4096
    MAX_GROUPS = 1 << 30
    MAX_BLOCKS = 1 << 16  # whose positions one launch is given

ctypedef void (*HostEntry)(void** arguments, int64_t first, int64_t count, uint8_t* kept,
                           int64_t position) noexcept nogil

# The elements that a portable kernel or an installed function is to run on.
cdef struct Run:
    Kernel* kernel
    DeviceQueue* queue
    const Value* values
    uint64_t first, count
    unsigned offset_values  # how many of the leading values point at element `first`, not 0
    const Span* in_window  # NULL unless a transfer's kernel uses `position`
    size_t size  # of that window's elements


cdef int check_language(const Kernel* kernel, const Device* device) noexcept nogil:
    cdef const char* place = <const char*>"cpu" if device == NULL else &device.name[0]
    if kernel.language == SKIFF_INSTALLED and device != NULL:
        return fail(EINVAL, "an installed function runs only on host memory, not on %s; use a "
                    "portable kernel", place)
    if kernel.language in (SKIFF_PORTABLE, SKIFF_INSTALLED):
        return 0
    cdef bint is_cuda = kernel.language == SKIFF_CUDA_C
    if device == NULL or device.ops.code != <unsigned>(SKIFF_CUDA if is_cuda else SKIFF_OPENCL):
        return fail(EINVAL, "the kernel '%s' is for %s, but its windows are on %s; put them on "
                    "such a device, or use a portable kernel", kernel.name,
                    <const char*>"CUDA" if is_cuda else <const char*>"OpenCL", place)
    return 0


cdef int check_doubles(const Kernel* kernel, const Device* device) noexcept nogil:
    cdef unsigned at
    if device == NULL or device.has_doubles:
        return 0
    for at in range(kernel.parameter_count):
        if kernel.parameters[at].type == SKIFF_FLOAT64:
            return fail(EINVAL, "%s has no double precision, which the kernel's parameter '%s' "
                        "needs; use float", device.name, kernel.parameters[at].name)
    return 0


cdef inline void* function_of(Kernel* kernel, const DeviceQueue* queue) noexcept nogil:
    return build_find(<Build**>&kernel.builds, queue.device)


cdef public bint kernel_is_prepared(const Kernel* kernel, const DeviceQueue* queue) noexcept nogil:
    return function_of(<Kernel*>kernel, queue) != NULL


cdef public int kernel_prepare(Kernel* kernel, DeviceQueue* queue) noexcept nogil:
    cdef ProgramSpec spec = ProgramSpec(WHOLE_SOURCE, kernel.code, kernel.code_length, kernel.name)
    cdef Build** builds = <Build**>&kernel.builds
    if function_of(kernel, queue) != NULL:
        return 0
    cdef int result = check_language(kernel, queue.device) or check_doubles(kernel, queue.device)
    if result < 0:
        return result
    if kernel.language == SKIFF_INSTALLED:
        return installed_check(kernel)
    if kernel.language == SKIFF_OPENCL_BINARY:
        spec.form = PREBUILT_BINARY
    if kernel.language == SKIFF_PORTABLE:
        return program_from_writer(queue, portable_write, kernel, "skiff_entry", builds)
    return program_build(queue, &spec, builds)


cdef int check_pointers(const Kernel* kernel, const DeviceQueue* queue,
                        const Value* values) noexcept nogil:
    """A misaligned access would be fatal to a CUDA context."""
    cdef const Parameter* parameter
    cdef const Address* pointer
    cdef unsigned at
    for at in range(kernel.parameter_count if queue.device != NULL else 0):
        parameter = &kernel.parameters[at]
        pointer = &values[at].pointer
        if not parameter.flags & SKIFF_POINTER:
            continue
        if <uint64_t>pointer.at % max(type_size(parameter.type), 1u) != 0:
            return fail(EINVAL, "on %s, the kernel's '%s' must lie at a multiple of its elements' "
                        "size", queue.device.name, parameter.name)
        if kernel.language != SKIFF_PORTABLE and pointer.buffer != NULL and pointer.at != NULL:
            return fail(EINVAL, "a whole OpenCL kernel's '%s' must be the start of a buffer; pass "
                        "the offset as a number", parameter.name)
    return 0


cdef inline Address element_zero(const Run* run, unsigned at) noexcept nogil:
    cdef Address address = run.values[at].pointer
    if at < run.offset_values:
        address.at = <char*>(<uint64_t>address.at
                             - run.first * type_size(run.kernel.parameters[at].type))
    return address


cdef inline uint64_t pack_elements(char* packed, const char* elements, const uint8_t* kept,
                                   uint64_t count, size_t size) noexcept nogil:
    cdef uint64_t at, total = 0
    for at in range(count):
        memmove(packed + total * size, elements + at * size, size)
        total += kept[at]
    return total


cdef uint64_t pack(char* packed, const char* elements, const uint8_t* kept, uint64_t count,
                   size_t size) noexcept nogil:
    # With a constant size the compiler turns each memmove into one move.
    if size == 1:
        return pack_elements(packed, elements, kept, count, 1)
    if size == 2:
        return pack_elements(packed, elements, kept, count, 2)
    if size == 4:
        return pack_elements(packed, elements, kept, count, 4)
    return pack_elements(packed, elements, kept, count, 8)


cdef uint64_t position_of(const Run* run, uint64_t index, uint64_t* count) noexcept nogil:
    """Also lowers `count` to the elements that are consecutive in the window from there on."""
    if run.in_window == NULL:
        return index
    cdef Row row = span_row(run.in_window, index * run.size, count[0] * run.size)
    count[0] = row.size // run.size
    return <uint64_t>row.start // run.size


cdef void call_entry(const Run* run, void** arguments, uint64_t first, uint64_t count,
                     uint8_t* kept) noexcept nogil:
    cdef HostEntry entry = <HostEntry>function_of(run.kernel, run.queue)
    cdef uint64_t position, step, done = 0
    while done < count:
        step = count - done
        position = position_of(run, first + done, &step)
        entry(arguments, first + done, step, kept + done if kept != NULL else NULL, position)
        done += step


cdef int64_t filter_on_host(const Run* run, void** arguments, char* packed) noexcept nogil:
    cdef size_t size = type_size(run.kernel.parameters[0].type)
    cdef uint8_t kept[FILTER_BATCH]
    cdef uint64_t step, done = 0, total = 0
    while done < run.count:
        step = min(run.count - done, <uint64_t>FILTER_BATCH)
        call_entry(run, arguments, run.first + done, step, kept)
        total += pack(packed + total * size, run.values[0].pointer.at + done * size, kept, step,
                      size)
        done += step
    return total


cdef int64_t run_on_host(const Run* run, char* packed) noexcept nogil:
    cdef const Kernel* kernel = run.kernel
    cdef void* arguments[SKIFF_MAX_PARAMETERS]
    cdef int64_t total = run.count
    cdef unsigned at
    for at in range(kernel.parameter_count):
        if not kernel.parameters[at].flags & SKIFF_POINTER:
            arguments[at] = <void*>&run.values[at].number
        elif kernel.language == SKIFF_INSTALLED:
            arguments[at] = run.values[at].pointer.at
        else:
            arguments[at] = element_zero(run, at).at
    if kernel.language == SKIFF_INSTALLED:
        total = installed_call(kernel, arguments, run.first, run.count)
    elif packed != NULL and kernel.filters:
        return filter_on_host(run, arguments, packed)
    else:
        call_entry(run, arguments, run.first, run.count, NULL)
    if total < 0 or packed == NULL:
        return min(total, 0)
    if packed != run.values[0].pointer.at:
        memmove(packed, run.values[0].pointer.at, total * type_size(kernel.parameters[0].type))
    return total


cdef int add_positions(Call* call, const Run* run, uint64_t done, uint64_t* count) noexcept nogil:
    """Adds the arguments from which entry.h finds `position`, and lowers `count` to what they
    cover."""
    cdef DeviceQueue* queue = run.queue
    cdef uint64_t first = run.first + done
    cdef uint64_t consecutive = count[0]
    cdef uint64_t shift = position_of(run, first, &consecutive)
    cdef uint64_t at, one = 1, block = 0, blocks = 0
    if consecutive < count[0]:
        block = run.in_window.layout.block // run.size
        shift = first % block
        blocks = min(divided_up(shift + count[0], block), <uint64_t>MAX_BLOCKS)
        count[0] = min(count[0], blocks * block - shift)
    cdef int result = reserve_arguments(queue, blocks * sizeof(int64_t))
    cdef Address starts = Address(NULL, NULL, queue.argument_buffer + queue.arguments_used)
    cdef Address table = queue.spare[0]
    for at in range(blocks):
        (<int64_t*>starts.at)[at] = position_of(run, first - shift + at * block, &one)
    add_number(call, done)
    add_number(call, shift - done)
    add_number(call, block)
    add_number(call, queue.arguments_used // sizeof(int64_t))
    add_memory(call, table)
    table.at += queue.arguments_used
    queue.arguments_used += blocks * sizeof(int64_t)
    return result or device_queue_copy(queue, &table, &starts, blocks * sizeof(int64_t))


cdef int64_t queue_some(const Run* run, uint64_t done, bint filtering) noexcept nogil:
    """Queues one launch for the elements after the first `done`, and returns how many it takes."""
    cdef const Device* device = run.queue.device
    cdef uint64_t tile = group_size(device), count = run.count - done
    cdef Call call
    cdef unsigned at
    call.count = 0
    for at in range(run.kernel.parameter_count):
        if run.kernel.parameters[at].flags & SKIFF_POINTER:
            add_address(&call, run.values[at].pointer)
            call.values[call.count - 1].number.u64 += (<uint64_t>element_zero(run, at).at
                                                       - <uint64_t>run.values[at].pointer.at)
        else:
            call.values[call.count] = run.values[at]
            call.count += 1
    cdef int result = add_positions(&call, run, done, &count) if run.kernel.uses_position else 0
    if device.is_cpu:
        tile = divided_up(count, 8 * max(device.units, 1u))
    else:
        tile *= divided_up(count, tile * MAX_GROUPS)
    add_number(&call, run.first)
    add_number(&call, done + count)
    add_number(&call, tile)
    add_number(&call, filtering)
    add_memory(&call, run.queue.spare[1])
    return result or launch_groups(run.queue, function_of(run.kernel, run.queue), &call,
                                   divided_up(count, tile)) or <int64_t>count


cdef int queue_on_device(const Run* run, bint filtering) noexcept nogil:
    cdef uint64_t done = 0
    cdef int64_t queued
    while done < run.count:
        queued = queue_some(run, done, filtering)
        if queued < 0:
            return <int>queued
        done += queued
    return 0


cdef int64_t run_on_device(const Run* run, char* packed) noexcept nogil:
    if packed == NULL:
        return queue_on_device(run, False)
    cdef DeviceQueue* queue = run.queue
    cdef bint filters = run.kernel.filters
    cdef size_t size = type_size(run.kernel.parameters[0].type)
    cdef Address elements = Address(NULL, NULL, packed)
    cdef int result = reserve_arguments(queue, run.count if filters else 0u)
    cdef Address kept = Address(NULL, NULL, queue.argument_buffer + queue.arguments_used)
    result = (result or queue_on_device(run, filters)
              or device_queue_copy(queue, &elements, &run.values[0].pointer, run.count * size))
    if result == 0 and filters:
        result = device_queue_copy(queue, &kept, &queue.spare[1], run.count)
    result = result or device_queue_finish(queue)
    if result < 0:
        return result
    return pack(packed, packed, <uint8_t*>kept.at, run.count, size) if filters else run.count


cdef int64_t run_elements(const Run* run, char* packed) noexcept nogil:
    if run.count == 0:
        return 0
    return run_on_host(run, packed) if run.queue.device == NULL else run_on_device(run, packed)


cdef public int kernel_launch(Kernel* kernel, DeviceQueue* queue, const Value* values,
                              const Grid* grid) noexcept nogil:
    cdef int result = kernel_prepare(kernel, queue) or check_pointers(kernel, queue, values)
    if result < 0:
        return result
    if kernel.language not in (SKIFF_PORTABLE, SKIFF_INSTALLED):
        return device_queue_launch(queue, function_of(kernel, queue), values,
                                   kernel.parameter_count, grid)
    cdef Run run = Run(kernel, queue, values, 0, 1, 0, NULL, 0)
    cdef int axis
    for axis in range(3):
        if grid.count[axis] > 0 and run.count > <uint64_t>INT64_MAX // 2 // grid.count[axis]:
            return fail(EINVAL, "the launch has too many work-items")
        run.count *= grid.count[axis]
    return <int>run_elements(&run, NULL)


cdef bint takes_elements(const Kernel* kernel, unsigned at) noexcept nogil:
    return (at < kernel.parameter_count and (kernel.parameters[at].flags & SKIFF_POINTER) != 0
            and type_size(kernel.parameters[at].type) > 0)


cdef public int64_t kernel_run_piece(Kernel* kernel, DeviceQueue* queue, const Value* values,
                                     const Span* in_window, uint64_t first, uint64_t count,
                                     char* packed) noexcept nogil:
    if (kernel.language not in (SKIFF_PORTABLE, SKIFF_INSTALLED)
            or not (takes_elements(kernel, 0) and takes_elements(kernel, 1))):
        return fail(EINVAL, "a write or a read needs a portable kernel or an installed function "
                    "whose first two parameters point at numbers")
    cdef Run run = Run(kernel, queue, values, first, count, 2, NULL,
                       type_size(kernel.parameters[packed != NULL].type))
    if kernel.uses_position:
        run.in_window = in_window
    cdef int result = kernel_prepare(kernel, queue) or check_pointers(kernel, queue, values)
    return result if result < 0 else run_elements(&run, packed)
