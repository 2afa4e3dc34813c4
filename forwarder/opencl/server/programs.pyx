"""Programs and kernels. Each is for one device, and each build starts from a new program."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport (
    Fact, bytes_add, bytes_add_text, bytes_at, bytes_free, fact_bytes, facts_find, facts_next,
    facts_text,
)
from forwarder.opencl.protocol cimport (
    BUILDING, BY_SIZE, BY_SLOT, BY_VALUE, CODE, COMPILING, FROM_BINARY, FROM_BUILT_INS, FROM_SOURCE,
    LINKING, OPTIONS,
)
from forwarder.opencl.server.describe cimport describe_build, describe_kernel
from forwarder.opencl.server.headers cimport headers_remove, headers_write
from forwarder.opencl.server.slots cimport object_at, objects_at, slot_fill
from pyx.includes.linux cimport PATH_MAX

cdef enum:
    NVIDIA = 0x10de


cdef void* load(Session* session, int form, void* context, cl_device_id device, const Fact* code,
                int* status) noexcept nogil:
    cdef const char* text = fact_bytes(code)
    cdef size_t size = code.size
    if form == FROM_BINARY:
        return session.cl.clCreateProgramWithBinary(context, 1, &device, &size, <void*>&text, NULL,
                                                    status)
    if form == FROM_BUILT_INS:
        return session.cl.clCreateProgramWithBuiltInKernels(context, 1, &device, text, status)
    return session.cl.clCreateProgramWithSource(context, 1, &text, NULL, status)


cdef int translate(Session* session, const Request* request, void* program, cl_device_id device,
                   bint with_arguments) noexcept nogil:
    cdef char folder[PATH_MAX]
    cdef Bytes options = bytes_at(NULL, 0)
    cdef int status = 0 if headers_write(&request.tail, folder) else CL_OUT_OF_RESOURCES
    if with_arguments:
        bytes_add_text(&options, "-cl-kernel-arg-info ")
    if folder[0]:
        bytes_add_text(&options, "-I ")
        bytes_add_text(&options, folder)
        bytes_add_text(&options, " ")
    bytes_add_text(&options, facts_text(&request.tail, OPTIONS, 0))
    bytes_add(&options, "", 1)
    if options.failed:
        status = CL_OUT_OF_HOST_MEMORY
    elif status == 0 and request.order.values[0] == BUILDING:
        status = session.cl.clBuildProgram(program, 1, &device, options.data, NULL, NULL)
    elif status == 0:
        status = session.cl.clCompileProgram(program, 1, &device, options.data, 0, NULL, NULL, NULL,
                                             NULL)
    headers_remove(folder)
    bytes_free(&options)
    return status


cdef bint is_nvidias(Session* session, cl_device_id device) noexcept nogil:
    cdef unsigned vendor = 0
    session.cl.clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof(vendor), &vendor, NULL)
    return vendor == NVIDIA


cdef int translate_telling_arguments(Session* session, const Request* request, void* program,
                                     cl_device_id device) noexcept nogil:
    """The client checks arguments by what that tells. With it, NVIDIA's driver cannot assemble a
    kernel that has none, which after a compile would show only at the link."""
    cdef bint doubtful = is_nvidias(session, device)
    cdef bint wanted = request.order.values[1] == FROM_SOURCE and not (
        doubtful and request.order.values[0] == COMPILING)
    cdef int status = translate(session, request, program, device, wanted)
    if status and wanted and doubtful:
        return translate(session, request, program, device, False)
    return status


cdef void* link(Session* session, const Request* request, void* context, cl_device_id device,
                const Fact* slots, int* status) noexcept nogil:
    cdef Bytes inputs = objects_at(session, fact_bytes(slots), slots.size, A_PROGRAM, status)
    cdef void* program = NULL
    if status[0] == 0:
        program = session.cl.clLinkProgram(
            context, 1, &device, facts_text(&request.tail, OPTIONS, 0),
            inputs.length // sizeof(void*), <void*>inputs.data, NULL, NULL, status)
    bytes_free(&inputs)
    return program


cdef int build(Session* session, const Request* request, Bytes* reply) noexcept nogil:
    cdef const Fact* code = facts_find(&request.tail, CODE, 0)
    cdef uint64_t stage = request.order.values[0]
    cdef int status = 0 if code != NULL else CL_INVALID_VALUE
    cdef void* context = object_at(session, request.order.parent, A_CONTEXT, &status)
    cdef void* device = object_at(session, request.order.source.slot, A_DEVICE, &status)
    cdef void* program
    if status:
        return status
    if stage == LINKING:
        program = link(session, request, context, device, code, &status)
    else:
        program = load(session, request.order.values[1], context, device, code, &status)
    if status == 0 and stage in (BUILDING, COMPILING):
        status = translate_telling_arguments(session, request, program, device)
    if program != NULL:
        describe_build(session, program, device, reply)
    if slot_fill(session, request.order.subject, A_PROGRAM, program, status) == NULL:
        return CL_OUT_OF_HOST_MEMORY
    return status


cdef int fetch_binary(Session* session, const Request* request, Bytes* reply) noexcept nogil:
    # The program has an entry for each device of its context, of which one was built.
    cdef int status = 0
    cdef void* program = object_at(session, request.order.parent, A_PROGRAM, &status)
    cdef unsigned count = 0, at
    status = status or session.cl.clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof(count),
                                                   &count, NULL)
    cdef size_t* sizes = <size_t*>calloc(count + 1, sizeof(size_t))
    cdef char** places = <char**>calloc(count + 1, sizeof(char*))
    if sizes == NULL or places == NULL:
        status = CL_OUT_OF_HOST_MEMORY
    status = status or session.cl.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES,
                                                   count * sizeof(size_t), sizes, NULL)
    for at in range(0 if status else count):
        if sizes[at] and reply.length == 0:
            places[at] = bytes_add(reply, NULL, sizes[at])
    if reply.length:
        status = session.cl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof(char*),
                                             places, NULL)
    free(sizes)
    free(places)
    return status


cdef int make_kernel(Session* session, const Request* request, Bytes* reply) noexcept nogil:
    cdef int status = 0
    cdef void* program = object_at(session, request.order.parent, A_PROGRAM, &status)
    cdef void* device = object_at(session, request.order.source.slot, A_DEVICE, &status)
    if status:
        return status
    cdef void* kernel = session.cl.clCreateKernel(program, facts_text(&request.tail, CODE, 0),
                                                  &status)
    if kernel != NULL:
        describe_kernel(session, kernel, device, reply)
    if slot_fill(session, request.order.subject, A_KERNEL, kernel, status) == NULL:
        return CL_OUT_OF_HOST_MEMORY
    return status


cdef int set_argument(Session* session, void* kernel, const Fact* argument) noexcept nogil:
    cdef const uint32_t* words = <uint32_t*>fact_bytes(argument)  # the padding makes two at least
    cdef void* handle
    cdef int status = 0
    if argument.name == BY_VALUE:
        return session.cl.clSetKernelArg(kernel, argument.index, argument.size, words)
    if argument.name == BY_SIZE:
        return session.cl.clSetKernelArg(kernel, argument.index, (<const size_t*>words)[0], NULL)
    if argument.name != BY_SLOT or <int>words[1] not in (A_MEMORY, A_SAMPLER):
        return CL_INVALID_ARG_VALUE
    handle = object_at(session, words[0], words[1], &status)
    return status or session.cl.clSetKernelArg(kernel, argument.index, sizeof(handle), &handle)


cdef int set_arguments(Session* session, const Request* request, void** kernel) noexcept nogil:
    cdef int status = 0
    cdef const Fact* argument = facts_next(&request.tail, NULL)
    kernel[0] = object_at(session, request.order.source.slot, A_KERNEL, &status)
    while status == 0 and argument != NULL:
        status = set_argument(session, kernel[0], argument)
        argument = facts_next(&request.tail, argument)
    return status
