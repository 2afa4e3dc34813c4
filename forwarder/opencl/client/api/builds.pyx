"""Builds, compiles and links, on all the chosen devices at once. Each call waits for its result."""
from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport strdup, strstr

from forwarder.opencl.client.api.includes cimport Embedded, pack_source
from forwarder.opencl.client.api.kernel_info cimport kernel_info_clear
from forwarder.opencl.client.api.programs cimport build_for, check_devices, program_new
from forwarder.opencl.client.core.channel cimport SyncRpc, rpc_call, rpc_start, rpc_wait
from forwarder.opencl.client.core.objects cimport (
    check, driver_lock, driver_unlock, lock_until_return, object_or_error,
)
from forwarder.opencl.client.core.types cimport Context, Device
from forwarder.opencl.common.serialize cimport (
    Bytes, Record, bytes_free, bytes_view, info_add, info_add_text, info_number, record_data,
)
from forwarder.opencl.protocol cimport (
    BUILD, BUILDING, CODE, COMPILING, FROM_BINARY, FROM_LINKING, FROM_SOURCE, LINKING, LOADING,
    OPTIONS, BuildStage, Request, request_of,
)
from pyx.includes.opencl cimport *

ctypedef void (*OnBuilt)(Program* program, void* data) noexcept nogil

cdef struct Job:
    BuildStage stage
    unsigned device_count
    Device** devices
    const char* options
    Embedded inputs  # the headers, or the programs to link


cdef Request request_for(const Program* program, const Build* build,
                         BuildStage stage) noexcept nogil:
    cdef Request request = request_of(BUILD, build.handle)
    request.parent, request.source.handle = program.context.head.handle, build.device.head.handle
    request.values[0], request.values[1] = stage, program.code_kind
    return request


cdef void add_code(const Program* program, const Build* build, Bytes* info) noexcept nogil:
    cdef const Bytes* code = &build.binary if program.code_kind == FROM_BINARY else &program.code
    info_add(info, CODE, 0, code.data, code.length)
    info.failed |= code.failed


cdef int load(Program* program, Build* build) noexcept nogil:
    cdef Bytes info = bytes_view(NULL, 0)
    add_code(program, build, &info)
    cdef int status = (CL_OUT_OF_HOST_MEMORY if info.failed
                       else rpc_call(build.device.node, request_for(program, build, LOADING), &info,
                                     &build.info))
    bytes_free(&info)
    return status


cdef bint is_chosen(const Job* job, const Build* build) noexcept nogil:
    """A build that names no device skips the lost ones."""
    cdef unsigned at
    for at in range(job.device_count):
        if job.devices[at] == build.device:
            return True
    return job.device_count == 0 and not build.device.node.lost


cdef unsigned count_linkable(const Job* job, const Device* device) noexcept nogil:
    cdef unsigned at, count = 0
    for at in range(job.inputs.count):
        build = build_for(job.inputs.programs[at], device)
        count += (build != NULL
                  and info_number(&build.info, CL_PROGRAM_BINARY_TYPE, 0) & UNLINKED != 0)
    return count


cdef void pack(const Job* job, const Program* program, const Build* build,
               Bytes* info) noexcept nogil:
    cdef Record* handles
    cdef unsigned at
    if program.code_kind == FROM_SOURCE:  # the same for every device
        if info.length == 0:
            pack_source(program.code.data, job.options, job.inputs, info)
        return
    info.length = 0
    info_add_text(info, OPTIONS, 0, job.options)
    if job.stage != LINKING:
        add_code(program, build, info)
        return
    handles = info_add(info, CODE, 0, NULL, job.inputs.count * sizeof(uint32_t))
    for at in range(job.inputs.count if handles != NULL else 0):
        (<uint32_t*>record_data(handles))[at] = build_for(job.inputs.programs[at],
                                                          build.device).handle


cdef int take_result(const Job* job, const Program* program, Build* build,
                     SyncRpc* call) noexcept nogil:
    cdef int status = rpc_wait(call)
    bytes_free(&build.info)
    free(build.options)
    if program.code_kind != FROM_BINARY:
        bytes_free(&build.binary)
    build.info, build.options = call.response, strdup(job.options)
    build.status = CL_BUILD_ERROR if status else CL_BUILD_SUCCESS
    return status


cdef int run(Job job, Program* program) noexcept nogil:
    cdef SyncRpc* calls = <SyncRpc*>calloc(program.build_count, sizeof(SyncRpc))
    cdef Bytes info = bytes_view(NULL, 0)
    cdef int status = 0 if calls != NULL else CL_OUT_OF_HOST_MEMORY, own
    cdef bint asked = False
    cdef unsigned at
    # The daemon always builds with argument info, so hide it where a native driver would. Some give
    # it when there are no options at all.
    program.hides_parameters = (program.code_kind == FROM_SOURCE and job.options != NULL
                                and not strstr(job.options, "-cl-kernel-arg-info"))
    job.options, program.building = job.options or <const char*>"", True
    kernel_info_clear(program)
    for at in range(0 if status else program.build_count):
        build = &program.builds[at]
        if not is_chosen(&job, build) or (job.stage == LINKING
                                          and count_linkable(&job, build.device) == 0):
            continue
        pack(&job, program, build, &info)
        if info.failed:
            status = CL_OUT_OF_HOST_MEMORY
            break
        build.status, asked = CL_BUILD_IN_PROGRESS, True
        rpc_start(build.device.node, request_for(program, build, job.stage), &info, &calls[at])
    for at in range(program.build_count if asked else 0):
        if calls[at].node != NULL:
            own = take_result(&job, program, &program.builds[at], &calls[at])
            status = status or own
    program.building = False
    bytes_free(&info)
    free(calls)
    return status or (0 if asked else CL_INVALID_OPERATION if job.stage == LINKING else NODE_LOST)


cdef void call_back(Program* program, void* notify, void* data) noexcept nogil:
    if notify != NULL:
        driver_unlock()
        (<OnBuilt>notify)(program, data)
        driver_lock()


cdef int check_inputs(Embedded inputs) noexcept nogil:
    cdef unsigned at
    for at in range(inputs.count):
        if check(inputs.programs[at], KIND_PROGRAM):
            return CL_INVALID_PROGRAM
        if inputs.names != NULL and (inputs.names[at] == NULL
                                     or inputs.programs[at].code_kind != FROM_SOURCE):
            return CL_INVALID_VALUE
    return 0


cdef int build_or_compile(Job job, Program* program, void* notify, void* data) noexcept nogil:
    lock_until_return()
    cdef unsigned at
    if check(program, KIND_PROGRAM) or (notify == NULL and data != NULL):
        return check(program, KIND_PROGRAM) or CL_INVALID_VALUE
    cdef int status = (check_devices(program.context, job.device_count, job.devices)
                       or check_inputs(job.inputs))
    for at in range(0 if status else job.device_count):
        status = status if build_for(program, job.devices[at]) != NULL else CL_INVALID_DEVICE
    if (status or program.kernel_count or program.building or program.code_kind == FROM_LINKING
            or (job.stage == COMPILING and program.code_kind != FROM_SOURCE)):
        return status or CL_INVALID_OPERATION
    status = run(job, program)
    call_back(program, notify, data)
    return status


cdef public int icd_BuildProgram(Program* program, unsigned count, Device** devices,
                                 const char* options, void* notify, void* data) noexcept nogil:
    return build_or_compile(Job(BUILDING, count, devices, options, Embedded(0, NULL, NULL)),
                            program, notify, data)


cdef public int icd_CompileProgram(Program* program, unsigned count, Device** devices,
                                   const char* options, unsigned header_count, Program** headers,
                                   const char** names, void* notify, void* data) noexcept nogil:
    if (header_count == 0) != (headers == NULL) or (header_count == 0) != (names == NULL):
        return CL_INVALID_VALUE
    cdef Job job = Job(COMPILING, count, devices, options, Embedded(header_count, headers, names))
    return build_or_compile(job, program, notify, data)


cdef public void* icd_LinkProgram(Context* context, unsigned count, Device** devices,
                                  const char* options, unsigned input_count, Program** inputs,
                                  void* notify, void* data, int* error) noexcept nogil:
    lock_until_return()
    cdef Job job = Job(LINKING, count, devices, options, Embedded(input_count, inputs, NULL))
    cdef int status = check_devices(context, count, devices)
    cdef unsigned at
    if status == 0 and (input_count == 0 or inputs == NULL or (notify == NULL and data != NULL)):
        status = CL_INVALID_VALUE
    status = status or check_inputs(job.inputs)
    cdef Program* program = NULL if status else program_new(context, FROM_LINKING, count, devices)
    for at in range(program.build_count if program != NULL else 0):
        if 0 < count_linkable(&job, program.builds[at].device) < input_count:
            status = CL_INVALID_OPERATION
    if program == NULL or status:
        return object_or_error(program, status, error)
    status = run(job, program)
    if status and status != CL_LINK_PROGRAM_FAILURE:
        return object_or_error(program, status, error)
    call_back(program, notify, data)
    if error != NULL:
        error[0] = status
    return program  # even if linking failed, so that its log can be read
