"""Builds, loads and launches OpenCL kernels."""
from libc.errno cimport EINVAL, ENOEXEC
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory
from pyx.base.files cimport Bytes
from pyx.includes.api cimport SKIFF_MAX_TEXT, skiff_settings
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.opencl cimport *
from pyx.memory.driver cimport SignalState, signal_state_restore, signal_state_save
from pyx.memory.memory_ops cimport Device, Grid, Value
from pyx.memory.opencl.api cimport MAX_OPENCL_DEVICES, cl, opencl_check, opencl_number, opencl_text
from pyx.memory.opencl.context cimport OpenClDevice, device_number, opencl_open, opencl_start


cdef struct Function:
    void* kernel
    unsigned parameter_count
    size_t max_items
    size_t required_group[3]  # all 0 unless the source fixes it
    pthread_mutex_t lock  # a kernel holds its arguments until it is queued


cdef int fail_with_log(OpenClDevice* opencl, void* program, int status) noexcept nogil:
    cdef size_t length = 0
    cl().clGetProgramBuildInfo(program, opencl.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length)
    cdef char* log = <char*>calloc(length + 1, 1)
    if log == NULL:
        return fail_memory()
    cl().clGetProgramBuildInfo(program, opencl.id, CL_PROGRAM_BUILD_LOG, length, log, NULL)
    if log[0]:
        fail(ENOEXEC, "%s", log)
    else:
        fail(ENOEXEC, "%s did not build the kernel (error %d in CL/cl.h)", opencl.device.name,
             status)
    free(log)
    return -ENOEXEC


cdef int build(OpenClDevice* opencl, void* program, const char* options) noexcept nogil:
    cdef SignalState signals
    signal_state_save(&signals)
    cdef int status = cl().clBuildProgram(program, 1, &opencl.id, options, NULL, NULL)
    signal_state_restore(&signals)
    return 0 if status == 0 else fail_with_log(opencl, program, status)


cdef int fetch_binary(OpenClDevice* opencl, void* program, Bytes* binary) noexcept nogil:
    """A program has a binary for each device of its context; with PoCL, for each built one."""
    cdef cl_device_id ids[MAX_OPENCL_DEVICES]
    cdef size_t sizes[MAX_OPENCL_DEVICES]
    cdef char* binaries[MAX_OPENCL_DEVICES]
    cdef size_t filled = 0, ours = 0
    cdef int status = (cl().clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof(ids), ids, NULL)
                       or cl().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(sizes),
                                                sizes, &filled))
    if status != 0:
        return opencl_check(status, "give a kernel's binary")
    cdef size_t count = filled // sizeof(size_t)
    while ours + 1 < count and ids[ours] != opencl.id:
        ours += 1
    memset(binaries, 0, sizeof(binaries))
    binaries[ours] = <char*>malloc(sizes[ours] + 1)
    if binaries[ours] == NULL:
        return fail_memory()
    status = cl().clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof(char*), binaries,
                                   NULL)
    if status == 0:
        binary[0] = Bytes(binaries[ours], sizes[ours])
    else:
        free(binaries[ours])
    return opencl_check(status, "give a kernel's binary")


cdef int compile_source(Device* device, const skiff_settings* settings, const char* source,
                        bint every_function_on_device, Bytes* binary) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>device
    cdef const char** texts = ["#pragma OPENCL FP_CONTRACT OFF\n#line 1 \"kernel\"\n", source]
    cdef const char* options = "-w -cl-kernel-arg-info"  # PoCL counts warnings on stderr
    cdef int status = opencl_open(device)
    if status < 0:
        return status
    if not device_number(opencl.id, CL_DEVICE_COMPILER_AVAILABLE):
        return fail(ENOEXEC, "%s has no compiler; give it a prebuilt OpenCL binary", device.name)
    if device_number(opencl.id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options = "-w -cl-kernel-arg-info -cl-fp32-correctly-rounded-divide-sqrt"
    cdef void* program = cl().clCreateProgramWithSource(opencl.context, 2, texts, NULL, &status)
    if status != 0:
        return opencl_check(status, "take a kernel's source")
    cdef int result = build(opencl, program, options) or fetch_binary(opencl, program, binary)
    cl().clReleaseProgram(program)
    return result


cdef int describe_compiler(Device* device, const skiff_settings* settings, char* text,
                           size_t capacity) noexcept nogil:
    cdef char version[SKIFF_MAX_TEXT]
    cdef char driver[SKIFF_MAX_TEXT]
    cdef void* id = (<OpenClDevice*>device).id
    cdef int result = min(opencl_start(), 0)
    if result == 0:
        opencl_text(<void*>cl().clGetDeviceInfo, id, CL_DEVICE_VERSION, version, sizeof(version))
        opencl_text(<void*>cl().clGetDeviceInfo, id, CL_DRIVER_VERSION, driver, sizeof(driver))
        snprintf(text, capacity, "%s, %s, %s", device.model, version, driver)
    return result


cdef int make_function(void* id, void* program, const char* name, void** out) noexcept nogil:
    cdef char names[SKIFF_MAX_TEXT]
    cdef int status = 0
    cdef Function* function = <Function*>calloc(1, sizeof(Function))
    if function == NULL:
        return fail_memory()
    function.kernel = cl().clCreateKernel(program, name, &status)
    if status != 0:
        free(function)
        if opencl_number(<void*>cl().clGetProgramInfo, program, CL_PROGRAM_NUM_KERNELS) == 0:
            return fail(ENOEXEC, "the program has no kernel at all; does '%s' lack __kernel?", name)
        opencl_text(<void*>cl().clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES, names,
                    sizeof(names))
        return fail(ENOEXEC, "the program has no kernel called '%s'; its kernels are: %s", name,
                    names)
    function.parameter_count = opencl_number(<void*>cl().clGetKernelInfo, function.kernel,
                                             CL_KERNEL_NUM_ARGS)
    cl().clGetKernelWorkGroupInfo(function.kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
                                  &function.max_items, NULL)
    cl().clGetKernelWorkGroupInfo(function.kernel, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                  sizeof(function.required_group), function.required_group, NULL)
    out[0] = function
    return 0


cdef int load(Device* device, const Bytes* binary, const char* name, void** out) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>device
    cdef const char* data = binary.data
    cdef int status = opencl_open(device)
    if status < 0:
        return status
    cdef void* program = cl().clCreateProgramWithBinary(opencl.context, 1, &opencl.id,
                                                        &binary.length, <void*>&data, NULL, &status)
    if status == CL_INVALID_BINARY or binary.length == 0:
        return fail(ENOEXEC, "the binary is not one for %s, which is %s", device.name, device.model)
    if status != 0:
        return opencl_check(status, "take a kernel's binary")
    cdef int result = (build(opencl, program, "-cl-kernel-arg-info")
                       or make_function(opencl.id, program, name, out))
    cl().clReleaseProgram(program)
    return result


cdef void unload(Device* device, void* function) noexcept nogil:
    if opencl_start() > 0:
        cl().clReleaseKernel((<Function*>function).kernel)
    free(function)


cdef bint set_argument(void* kernel, unsigned index, const Value* value) noexcept nogil:
    """A runtime would take a number of a pointer's size for a buffer, and crash."""
    cdef unsigned space = 0
    cl().clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof(space), &space,
                            NULL)
    if space != 0 and (space == CL_KERNEL_ARG_ADDRESS_PRIVATE) != (value.size > 0):
        return False
    if value.size > 0:
        return cl().clSetKernelArg(kernel, index, value.size, &value.number) == 0
    return cl().clSetKernelArg(kernel, index, sizeof(void*), &value.pointer.buffer) == 0


cdef int set_arguments(Function* function, const Value* values, unsigned count) noexcept nogil:
    cdef unsigned at
    if count != function.parameter_count:
        return fail(EINVAL, "the kernel has %u parameters, but was declared with %u",
                    function.parameter_count, count)
    for at in range(count):
        if not set_argument(function.kernel, at, &values[at]):
            return fail(EINVAL, "the kernel's parameter %u is not of the type that it was declared "
                        "with", at + 1)
    return 0


cdef int queue_launch(void* queue, Function* function, const Grid* grid) noexcept nogil:
    cdef size_t count[3]
    cdef size_t group[3]
    cdef bint chosen = grid.group[0] or grid.group[1] or grid.group[2]
    cdef unsigned dimensions = 1
    cdef unsigned axis
    for axis in range(3):
        count[axis] = grid.count[axis]
        group[axis] = (grid.group[axis] or 1) if chosen else function.required_group[axis]
        if count[axis] == 0:
            return 0
        if function.required_group[axis] not in (0, group[axis]):
            return fail(EINVAL, "the kernel has a reqd_work_group_size; give no other group")
        if count[axis] > 1 or group[axis] > 1:
            dimensions = axis + 1
    cdef int status = cl().clEnqueueNDRangeKernel(queue, function.kernel, dimensions, NULL, count,
                                                  &group[0] if group[0] else NULL, 0, NULL, NULL)
    if status == CL_INVALID_WORK_GROUP_SIZE or status == CL_INVALID_WORK_ITEM_SIZE:
        return fail(EINVAL, "OpenCL refused %zu x %zu x %zu work-items in groups of %zu x %zu x "
                    "%zu; a group must divide the count, and this kernel's can have %zu items",
                    count[0], count[1], count[2], group[0], group[1], group[2], function.max_items)
    return opencl_check(status or cl().clFlush(queue), "launch a kernel")


cdef int launch(Device* device, void* queue, void* loaded, const Value* values, int count,
                const Grid* grid) noexcept nogil:
    cdef Function* function = <Function*>loaded
    cdef int result = min(opencl_start(), 0)
    if result == 0:
        pthread_mutex_lock(&function.lock)
        result = set_arguments(function, values, count) or queue_launch(queue, function, grid)
        pthread_mutex_unlock(&function.lock)
    return result


cdef void opencl_add_functions(MemoryOps* ops) noexcept nogil:
    ops.compile = compile_source
    ops.describe_compiler = describe_compiler
    ops.load = load
    ops.unload = unload
    ops.launch = launch
