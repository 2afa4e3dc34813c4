"""Caches what each kernel function requires, so that launches are checked without a round trip."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strcmp, strdup

from forwarder.opencl.client.api.programs cimport build_for, first_executable, is_executable
from forwarder.opencl.client.core.channel cimport rpc_call
from forwarder.opencl.client.core.objects cimport handle_allocate, handle_release
from forwarder.opencl.client.core.types cimport (
    BUFFER_OBJECT, IMAGE_OBJECT, LOCAL, SAMPLER_OBJECT, UNKNOWN, VALUE, Build, Parameter,
)
from forwarder.opencl.common.serialize cimport (
    Bytes, Record, bytes_free, bytes_view, info_add_text, info_find, info_number, info_text,
    record_data,
)
from forwarder.opencl.protocol cimport CODE, KERNEL, Request, request_of
from pyx.includes.opencl cimport *


cdef void kernel_info_free(Program* program, KernelInfo* function) noexcept nogil:
    cdef unsigned at
    for at in range(program.build_count if function.variants != NULL else 0):
        handle_release(function.variants[at].handle, program.builds[at].device.node.bit)
        bytes_free(&function.variants[at].info)
    free(function.variants)
    free(function.parameters)
    free(function.name)
    free(function)


cdef void kernel_info_clear(Program* program) noexcept nogil:
    while program.functions != NULL:
        function, program.functions = program.functions, program.functions.next
        kernel_info_free(program, function)


cdef Variant* variant_for(const Program* program, const KernelInfo* function,
                          const Device* device) noexcept nogil:
    cdef const Build* build = build_for(program, device)
    cdef Variant* variant = &function.variants[build - program.builds] if build != NULL else NULL
    return variant if variant != NULL and variant.handle else NULL


cdef int create_variant(const Build* build, const char* name, Variant* variant) noexcept nogil:
    cdef Bytes payload = bytes_view(NULL, 0)
    variant.handle = handle_allocate()
    if variant.handle == 0:
        return CL_OUT_OF_HOST_MEMORY
    cdef Request request = request_of(KERNEL, variant.handle)
    request.parent, request.source.handle = build.handle, build.device.head.handle
    info_add_text(&payload, CODE, 0, name)
    cdef int status = rpc_call(build.device.node, request, &payload, &variant.info)
    bytes_free(&payload)
    cdef const Record* required = info_find(&variant.info, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, 0)
    if required != NULL and required.status == 0:
        memcpy(variant.required_group, record_data(required),
               min(required.size, 3 * sizeof(size_t)))
    variant.max_group = info_number(&variant.info, CL_KERNEL_WORK_GROUP_SIZE, 0)
    variant.local_memory = info_number(&variant.info, CL_KERNEL_LOCAL_MEM_SIZE, 0)
    return status


cdef Parameter parameter_of(const Bytes* info, unsigned index) noexcept nogil:
    cdef uint64_t space = info_number(info, CL_KERNEL_ARG_ADDRESS_QUALIFIER, index)
    cdef uint64_t access = info_number(info, CL_KERNEL_ARG_ACCESS_QUALIFIER, index)
    cdef const char* type = info_text(info, CL_KERNEL_ARG_TYPE_NAME, index)
    if space == 0:
        return Parameter(UNKNOWN, False, 0)
    if strcmp(type, "sampler_t") == 0:
        return Parameter(SAMPLER_OBJECT, True, 0)
    if access and access != CL_KERNEL_ARG_ACCESS_NONE:
        return Parameter(IMAGE_OBJECT, access == CL_KERNEL_ARG_ACCESS_READ_ONLY, 0)
    if space == CL_KERNEL_ARG_ADDRESS_LOCAL:
        return Parameter(LOCAL, True, 0)
    if space == CL_KERNEL_ARG_ADDRESS_PRIVATE:
        return Parameter(VALUE, True, 0)
    # A kernel may cast const away, so that is not trusted.
    return Parameter(BUFFER_OBJECT, space == CL_KERNEL_ARG_ADDRESS_CONSTANT, 0)


cdef int fill(Program* program, KernelInfo* function) noexcept nogil:
    cdef unsigned at, count
    cdef int status
    for at in range(program.build_count):
        if not is_executable(&program.builds[at]):
            continue
        status = create_variant(&program.builds[at], function.name, &function.variants[at])
        if program.builds[at].device.node.lost:
            continue
        count = info_number(&function.variants[at].info, CL_KERNEL_NUM_ARGS, 0)
        if status or (function.first_variant != NULL and count != function.parameter_count):
            return status or CL_INVALID_KERNEL_DEFINITION
        function.first_variant = function.first_variant or &function.variants[at]
        function.parameter_count = count
    if function.first_variant == NULL:
        return NODE_LOST
    function.parameters = <Parameter*>calloc(function.parameter_count + 1, sizeof(Parameter))
    if function.parameters == NULL:
        return CL_OUT_OF_HOST_MEMORY
    for at in range(function.parameter_count):
        function.parameters[at] = parameter_of(&function.first_variant.info, at)
    return 0


cdef int kernel_info_add(Program* program, const char* name, KernelInfo** added) noexcept nogil:
    cdef KernelInfo* function = <KernelInfo*>calloc(1, sizeof(KernelInfo))
    cdef int status = CL_OUT_OF_HOST_MEMORY
    if function == NULL:
        return status
    function.name = strdup(name)
    function.variants = <Variant*>calloc(program.build_count, sizeof(Variant))
    if function.name != NULL and function.variants != NULL:
        program.kernel_count += 1  # so that no build starts meanwhile
        status = fill(program, function)
        program.kernel_count -= 1
    if status:
        kernel_info_free(program, function)
        return status
    function.next, program.functions = program.functions, function
    added[0] = function
    return 0


cdef int kernel_info_find(Program* program, const char* name, KernelInfo** found) noexcept nogil:
    if program.building or first_executable(program) == NULL:
        return CL_INVALID_PROGRAM_EXECUTABLE
    if name == NULL:
        return CL_INVALID_VALUE
    found[0] = program.functions
    while found[0] != NULL and strcmp(found[0].name, name) != 0:
        found[0] = found[0].next
    return 0 if found[0] != NULL else kernel_info_add(program, name, found)
