"""Creates programs, and answers queries about them."""
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strlen

from forwarder.opencl.client.api.builds cimport load
from forwarder.opencl.client.api.kernel_info cimport kernel_info_clear
from forwarder.opencl.client.core.channel cimport rpc_call
from forwarder.opencl.client.core.objects cimport (
    check, drop, handle_allocate, handle_release, hold, lock_until_return, object_new,
    object_or_error,
)
from forwarder.opencl.client.core.queries cimport (
    Query, give, give_int, give_pointer, give_record, give_text,
)
from forwarder.opencl.client.core.types cimport context_find, device_count, devices_of
from forwarder.opencl.common.serialize cimport (
    Bytes, bytes_add, bytes_free, bytes_view, info_number, info_text,
)
from forwarder.opencl.protocol cimport (
    BINARY, FROM_BINARY, FROM_BUILT_INS, FROM_SOURCE, Request, request_of,
)
from pyx.includes.linux cimport strnlen
from pyx.includes.opencl cimport *


cdef void destroy(void* object) noexcept nogil:
    cdef Program* program = <Program*>object
    cdef unsigned at
    kernel_info_clear(program)
    for at in range(program.build_count):
        build = &program.builds[at]
        handle_release(build.handle, build.device.node.bit)
        free(build.options)
        bytes_free(&build.info)
        bytes_free(&build.binary)
    free(program.builds)
    bytes_free(&program.code)
    drop(program.context)


cdef Program* program_new(Context* context, CodeKind code_kind, unsigned count,
                          Device** devices) noexcept nogil:
    cdef Program* program = <Program*>object_new(sizeof(Program), KIND_PROGRAM, destroy)
    cdef unsigned at
    if program == NULL:
        return NULL
    if count == 0:
        count, devices = device_count(context), devices_of(context)
    program.context, program.code_kind = <Context*>hold(context), code_kind
    program.builds = <Build*>calloc(count, sizeof(Build))
    for at in range(count if program.builds != NULL else 0):
        build = &program.builds[at]
        build.device, build.status, build.handle = devices[at], CL_BUILD_NONE, handle_allocate()
        if build.handle == 0:
            break
        program.build_count += 1
    return program if program.build_count == count else <Program*>object_or_error(program, -1, NULL)


cdef Build* build_for(const Program* program, const Device* device) noexcept nogil:
    cdef unsigned at
    for at in range(program.build_count):
        if program.builds[at].device == device:
            return &program.builds[at]
    return NULL


cdef int check_devices(const Context* context, unsigned count, Device** devices) noexcept nogil:
    cdef unsigned at
    if check(context, KIND_CONTEXT) or (count == 0) != (devices == NULL):
        return check(context, KIND_CONTEXT) or CL_INVALID_VALUE
    for at in range(count):
        if context_find(context, devices[at]) < 0:
            return CL_INVALID_DEVICE
    return 0


cdef bint is_executable(const Build* build) noexcept nogil:
    return (build.status == CL_BUILD_SUCCESS
            and not info_number(&build.info, CL_PROGRAM_BINARY_TYPE, 0) & UNLINKED)


cdef Build* first_executable(const Program* program) noexcept nogil:
    cdef unsigned at
    for at in range(program.build_count):
        if is_executable(&program.builds[at]):
            return &program.builds[at]
    return NULL


cdef public void* icd_CreateProgramWithSource(Context* context, unsigned count, const char** texts,
                                              const size_t* lengths, int* error) noexcept nogil:
    lock_until_return()
    cdef unsigned at
    cdef int status = check(context, KIND_CONTEXT) or (0 if count and texts else CL_INVALID_VALUE)
    for at in range(0 if status else count):
        status = status if texts[at] != NULL else CL_INVALID_VALUE
    cdef Program* program = NULL if status else program_new(context, FROM_SOURCE, 0, NULL)
    if program == NULL:
        return object_or_error(NULL, status, error)
    for at in range(count):
        bytes_add(&program.code, texts[at], strnlen(texts[at], lengths[at])
                  if lengths != NULL and lengths[at] else strlen(texts[at]))
    bytes_add(&program.code, "", 1)
    return object_or_error(program, CL_OUT_OF_HOST_MEMORY if program.code.failed else 0, error)


cdef public void* icd_CreateProgramWithBinary(
        Context* context, unsigned count, Device** devices, const size_t* lengths,
        const char** binaries, int* statuses, int* error) noexcept nogil:
    lock_until_return()
    cdef int status = check_devices(context, count, devices), own
    cdef unsigned at
    if status == 0 and (count == 0 or lengths == NULL or binaries == NULL):
        status = CL_INVALID_VALUE
    cdef Program* program = NULL if status else program_new(context, FROM_BINARY, count, devices)
    for at in range(count if program != NULL else 0):
        own = CL_INVALID_VALUE
        if lengths[at] and binaries[at] != NULL:
            bytes_add(&program.builds[at].binary, binaries[at], lengths[at])
            own = load(program, &program.builds[at])
        if statuses != NULL:
            statuses[at] = own
        status = status or own
    return object_or_error(program, status, error)


cdef public void* icd_CreateProgramWithBuiltInKernels(
        Context* context, unsigned count, Device** devices, const char* names,
        int* error) noexcept nogil:
    lock_until_return()
    cdef int status = check_devices(context, count, devices)
    cdef unsigned at
    if status == 0 and (count == 0 or names == NULL):
        status = CL_INVALID_VALUE
    cdef Program* program = NULL if status else program_new(context, FROM_BUILT_INS, count, devices)
    if program != NULL:
        bytes_add(&program.code, names, strlen(names) + 1)
    for at in range(count if program != NULL else 0):
        status = status or load(program, &program.builds[at])
        program.builds[at].status = CL_BUILD_SUCCESS
    return object_or_error(program, status, error)


cdef int fetch_binaries(Program* program) noexcept nogil:
    cdef Request request = request_of(BINARY, 0)
    cdef Bytes binary
    cdef unsigned at
    cdef int status
    for at in range(program.build_count):
        build = &program.builds[at]
        if build.status == CL_BUILD_SUCCESS and build.binary.length == 0:
            request.parent, binary = build.handle, bytes_view(NULL, 0)
            status = rpc_call(build.device.node, request, NULL, &binary)
            if status == 0:
                build.binary, binary = binary, build.binary
            bytes_free(&binary)
            if status:
                return status
    return 0


cdef int give_each(Query query, Program* program, unsigned name) noexcept nogil:
    """For the queries that return an array with one element for each device."""
    cdef size_t size = program.build_count * sizeof(size_t)
    cdef unsigned at
    if query.value == NULL:
        return give(query, NULL, size)
    cdef int status = (CL_INVALID_VALUE if query.capacity < size
                       else 0 if name == CL_PROGRAM_DEVICES else fetch_binaries(program))
    for at in range(0 if status else program.build_count):
        build = &program.builds[at]
        if name == CL_PROGRAM_DEVICES:
            (<Device**>query.value)[at] = build.device
        elif name == CL_PROGRAM_BINARY_SIZES:
            (<size_t*>query.value)[at] = build.binary.length
        elif (<char**>query.value)[at] != NULL and build.binary.length:
            memcpy((<char**>query.value)[at], build.binary.data, build.binary.length)
    return status or give(Query(0, NULL, query.size), NULL, size)


cdef public int icd_DescribeProgram(Program* program, unsigned name, Query query) noexcept nogil:
    if name == CL_PROGRAM_CONTEXT:
        return give_pointer(query, program.context)
    if name == CL_PROGRAM_NUM_DEVICES:
        return give_int(query, program.build_count)
    if name == CL_PROGRAM_SOURCE:
        return give_text(query, program.code.data if program.code_kind == FROM_SOURCE
                         else <char*>"")
    if name in (CL_PROGRAM_DEVICES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BINARIES):
        return give_each(query, program, name)
    if name != CL_PROGRAM_NUM_KERNELS and name != CL_PROGRAM_KERNEL_NAMES:
        return CL_INVALID_VALUE
    if first_executable(program) == NULL:
        return CL_INVALID_PROGRAM_EXECUTABLE
    return give_record(query, &first_executable(program).info, name, 0)


cdef public int icd_GetProgramBuildInfo(Program* program, Device* device, unsigned name,
                                        size_t capacity, void* value, size_t* size) noexcept nogil:
    lock_until_return()
    cdef Query query = Query(capacity, value, size)
    if check(program, KIND_PROGRAM) or build_for(program, device) == NULL:
        return check(program, KIND_PROGRAM) or CL_INVALID_DEVICE
    cdef const Build* build = build_for(program, device)
    if name == CL_PROGRAM_BUILD_STATUS:
        return give_int(query, build.status)
    if name == CL_PROGRAM_BUILD_OPTIONS:
        return give_text(query, build.options or <char*>"")
    if name == CL_PROGRAM_BUILD_LOG:
        if device.node.lost:
            return give_text(query, device.node.reason)
        return give_text(query, info_text(&build.info, name, 0))
    if name == CL_PROGRAM_BINARY_TYPE:
        return give_int(query, info_number(&build.info, name, 0))
    return CL_INVALID_VALUE
