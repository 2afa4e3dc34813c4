"""Builds programs and creates kernels, each for one device. Each build uses a new program."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport FILE, fclose, fopen, fwrite, remove, snprintf
from libc.stdlib cimport calloc, free, getenv
from libc.string cimport strchr, strpbrk, strstr
from posix.stat cimport mkdir
from posix.stdlib cimport mkdtemp

from forwarder.opencl.common.serialize cimport (
    Record, bytes_add, bytes_add_text, bytes_free, bytes_view, info_find, info_next, info_text,
    record_data,
)
from forwarder.opencl.protocol cimport (
    BUILDING, BY_HANDLE, BY_SIZE, BY_VALUE, CODE, COMPILING, FROM_BINARY, FROM_BUILT_INS,
    FROM_SOURCE, HEADER_NAME, HEADER_TEXT, LINKING, OPTIONS,
)
from forwarder.opencl.server.handles cimport handle_set, object_at, objects_at
from forwarder.opencl.server.info cimport describe_build, describe_kernel
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.opencl cimport *


cdef enum:
    NVIDIA = 0x10de

cdef extern from "<ftw.h>" nogil:
    enum:
        FTW_DEPTH, FTW_PHYS
    int nftw(const char* folder, void* visit, int descriptors, int flags)


# The client's headers, which the compiler reads from a temporary folder

cdef bint write_header(const char* folder, const char* name, const Record* text) noexcept nogil:
    cdef char path[PATH_MAX]
    if strstr(name, "../") or snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX:
        return False
    cdef char* slash = strchr(&path[1], c'/')
    while slash != NULL:
        slash[0] = 0
        mkdir(path, 0o700)
        slash[0] = c'/'
        slash = strchr(slash + 1, c'/')
    cdef FILE* file = fopen(path, "we")
    if file == NULL:
        return False
    cdef bint whole = fwrite(record_data(text), 1, text.size, file) == text.size
    return fclose(file) == 0 and whole


cdef bint make_folder(char* folder) noexcept nogil:
    cdef const char* base = getenv("TMPDIR")
    if base == NULL or base[0] != c'/' or strpbrk(base, " \t\"'\\"):  # it goes in an option
        base = "/tmp"
    snprintf(folder, PATH_MAX, "%s/skiff-headers-XXXXXX", base)
    if mkdtemp(folder) == NULL:
        folder[0] = 0
    return folder[0]


# Writes the headers among the records into a new folder, and stores its path, or "" for none.
cdef bint headers_write(const Bytes* info, char* folder) noexcept nogil:
    cdef const Record* record = info_next(info, NULL)
    cdef const char* name = ""
    folder[0] = 0
    while record != NULL:
        if record.name == HEADER_NAME:
            name = record_data(record)
        elif record.name == HEADER_TEXT and not ((folder[0] or make_folder(folder))
                                                 and write_header(folder, name, record)):
            return False
        record = info_next(info, record)
    return True


cdef int remove_one(const char* path, const void* status, int kind, void* place) noexcept nogil:
    return remove(path)


# Programs and kernels

cdef void* load(Session* session, int code_kind, void* context, cl_device_id device,
                const Record* code, int* status) noexcept nogil:
    cdef const char* text = record_data(code)
    cdef size_t size = code.size
    if code_kind == FROM_BINARY:
        return session.cl.clCreateProgramWithBinary(context, 1, &device, &size, <void*>&text, NULL,
                                                    status)
    if code_kind == FROM_BUILT_INS:
        return session.cl.clCreateProgramWithBuiltInKernels(context, 1, &device, text, status)
    return session.cl.clCreateProgramWithSource(context, 1, &text, NULL, status)


cdef int build_or_compile(Session* session, const Call* call, void* program, cl_device_id device,
                          bint with_arguments) noexcept nogil:
    cdef char folder[PATH_MAX]
    cdef Bytes options = bytes_view(NULL, 0)
    cdef int status = 0 if headers_write(&call.payload, folder) else CL_OUT_OF_RESOURCES
    if with_arguments:
        bytes_add_text(&options, "-cl-kernel-arg-info ")
    if folder[0]:
        bytes_add_text(&options, "-I ")
        bytes_add_text(&options, folder)
        bytes_add_text(&options, " ")
    bytes_add_text(&options, info_text(&call.payload, OPTIONS, 0))
    bytes_add(&options, "", 1)
    if options.failed:
        status = CL_OUT_OF_HOST_MEMORY
    elif status == 0 and call.request.values[0] == BUILDING:
        status = session.cl.clBuildProgram(program, 1, &device, options.data, NULL, NULL)
    elif status == 0:
        status = session.cl.clCompileProgram(program, 1, &device, options.data, 0, NULL, NULL, NULL,
                                             NULL)
    if folder[0]:
        nftw(folder, <void*>remove_one, 8, FTW_DEPTH | FTW_PHYS)
    bytes_free(&options)
    return status


cdef bint is_nvidia(Session* session, cl_device_id device) noexcept nogil:
    cdef unsigned vendor = 0
    session.cl.clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof(vendor), &vendor, NULL)
    return vendor == NVIDIA


cdef int build_with_argument_info(Session* session, const Call* call, void* program,
                                  cl_device_id device) noexcept nogil:
    """The client checks arguments by this info. With -cl-kernel-arg-info, NVIDIA's driver cannot
    assemble a kernel without parameters, and after a compile that would show only at the link."""
    cdef bint on_nvidia = is_nvidia(session, device)
    cdef bint wanted = (call.request.values[1] == FROM_SOURCE
                        and not (on_nvidia and call.request.values[0] == COMPILING))
    cdef int status = build_or_compile(session, call, program, device, wanted)
    if status and wanted and on_nvidia:
        return build_or_compile(session, call, program, device, False)
    return status


cdef void* link(Session* session, const Call* call, void* context, cl_device_id device,
                const Record* handles, int* status) noexcept nogil:
    cdef Bytes inputs = objects_at(session, record_data(handles), handles.size, KIND_PROGRAM,
                                   status)
    cdef void* program = NULL
    if status[0] == 0:
        program = session.cl.clLinkProgram(
            context, 1, &device, info_text(&call.payload, OPTIONS, 0),
            inputs.length // sizeof(void*), <void*>inputs.data, NULL, NULL, status)
    bytes_free(&inputs)
    return program


cdef int build(Session* session, const Call* call, Bytes* response) noexcept nogil:
    cdef const Record* code = info_find(&call.payload, CODE, 0)
    cdef uint64_t stage = call.request.values[0]
    cdef int status = 0 if code != NULL else CL_INVALID_VALUE
    cdef void* context = object_at(session, call.request.parent, KIND_CONTEXT, &status)
    cdef void* device = object_at(session, call.request.source.handle, KIND_DEVICE, &status)
    cdef void* program
    if status:
        return status
    if stage == LINKING:
        program = link(session, call, context, device, code, &status)
    else:
        program = load(session, call.request.values[1], context, device, code, &status)
    if status == 0 and stage in (BUILDING, COMPILING):
        status = build_with_argument_info(session, call, program, device)
    if program != NULL:
        describe_build(session, program, device, response)
    return handle_set(session, call.request.subject, KIND_PROGRAM, program, status)


cdef int fetch_binary(Session* session, const Call* call, Bytes* response) noexcept nogil:
    # The program has an entry for each device of its context, of which one was built.
    cdef int status = 0
    cdef void* program = object_at(session, call.request.parent, KIND_PROGRAM, &status)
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
        if sizes[at] and response.length == 0:
            places[at] = bytes_add(response, NULL, sizes[at])
    if response.length:
        status = session.cl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof(char*),
                                             places, NULL)
    free(sizes)
    free(places)
    return status


cdef int create_kernel(Session* session, const Call* call, Bytes* response) noexcept nogil:
    cdef int status = 0
    cdef void* program = object_at(session, call.request.parent, KIND_PROGRAM, &status)
    cdef void* device = object_at(session, call.request.source.handle, KIND_DEVICE, &status)
    if status:
        return status
    cdef void* kernel = session.cl.clCreateKernel(program, info_text(&call.payload, CODE, 0),
                                                  &status)
    if kernel != NULL:
        describe_kernel(session, kernel, device, response)
    return handle_set(session, call.request.subject, KIND_KERNEL, kernel, status)


cdef int set_argument(Session* session, void* kernel, const Record* argument) noexcept nogil:
    cdef const uint32_t* words = <uint32_t*>record_data(argument)  # padded to two words at least
    cdef void* pointer
    cdef int status = 0
    if argument.name == BY_VALUE:
        return session.cl.clSetKernelArg(kernel, argument.index, argument.size, words)
    if argument.name == BY_SIZE:
        return session.cl.clSetKernelArg(kernel, argument.index, (<const size_t*>words)[0], NULL)
    if argument.name != BY_HANDLE or <int>words[1] not in (KIND_MEMORY, KIND_SAMPLER):
        return CL_INVALID_ARG_VALUE
    pointer = object_at(session, words[0], words[1], &status)
    return status or session.cl.clSetKernelArg(kernel, argument.index, sizeof(pointer), &pointer)


cdef int set_arguments(Session* session, const Call* call, void** kernel) noexcept nogil:
    cdef int status = 0
    cdef const Record* argument = info_next(&call.payload, NULL)
    kernel[0] = object_at(session, call.request.source.handle, KIND_KERNEL, &status)
    while status == 0 and argument != NULL:
        status = set_argument(session, kernel[0], argument)
        argument = info_next(&call.payload, argument)
    return status
