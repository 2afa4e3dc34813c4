"""Kernel objects and their arguments, which are sent only with a launch."""
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strcspn

from forwarder.opencl.client.api.kernel_info cimport kernel_info_find, variant_for
from forwarder.opencl.client.api.programs cimport first_executable
from forwarder.opencl.client.core.channel cimport rpc_call
from forwarder.opencl.client.core.objects cimport (
    check, check_pointer, drop, hold, lock_until_return, object_new, object_or_error,
)
from forwarder.opencl.client.core.queries cimport (
    Query, give_long, give_pointer, give_record, give_text,
)
from forwarder.opencl.client.core.types cimport (
    BUFFER_OBJECT, IMAGE_OBJECT, LOCAL, SAMPLER_OBJECT, UNKNOWN, VALUE, Argument, ArgumentKind,
    Device, KernelInfo, Memory, Parameter, Program,
)
from forwarder.opencl.common.serialize cimport (
    Bytes, bytes_add, bytes_free, bytes_view, info_add, info_number, info_text,
)
from forwarder.opencl.protocol cimport (
    BY_HANDLE, BY_SIZE, BY_VALUE, TRY_ARGUMENTS, Request, request_of,
)
from pyx.includes.opencl cimport *

cdef enum:
    MAX_NAME = 4096
    MAX_VALUE = 1 << 20


cdef void destroy(void* object) noexcept nogil:
    cdef Kernel* kernel = <Kernel*>object
    cdef unsigned at
    for at in range(kernel.function.parameter_count if kernel.arguments != NULL else 0):
        bytes_free(&kernel.arguments[at].value)
    free(kernel.arguments)
    kernel.program.kernel_count -= 1
    drop(kernel.program)


cdef Kernel* kernel_new(Program* program, KernelInfo* function, int* error) noexcept nogil:
    cdef Kernel* kernel = <Kernel*>object_new(sizeof(Kernel), KIND_KERNEL, destroy)
    if kernel != NULL:
        kernel.program, kernel.function = <Program*>hold(program), function
        kernel.arguments = <Argument*>calloc(function.parameter_count + 1, sizeof(Argument))
        program.kernel_count += 1
    return <Kernel*>object_or_error(kernel, 0 if kernel != NULL and kernel.arguments != NULL
                                    else CL_OUT_OF_HOST_MEMORY, error)


cdef void* kernel_named(Program* program, const char* name, int* error) noexcept nogil:
    cdef KernelInfo* function = NULL
    cdef int status = check(program, KIND_PROGRAM) or kernel_info_find(program, name, &function)
    return object_or_error(NULL, status, error) if status else kernel_new(program, function, error)


cdef public void* icd_CreateKernel(Program* program, const char* name, int* error) noexcept nogil:
    lock_until_return()
    return kernel_named(program, name, error)


cdef public int icd_CreateKernelsInProgram(Program* program, unsigned capacity, Kernel** kernels,
                                           unsigned* given) noexcept nogil:
    lock_until_return()
    cdef char name[MAX_NAME]
    cdef unsigned at, made = 0
    cdef int status = 0
    if check(program, KIND_PROGRAM) or first_executable(program) == NULL:
        return check(program, KIND_PROGRAM) or CL_INVALID_PROGRAM_EXECUTABLE
    cdef const Bytes* info = &first_executable(program).info
    cdef const char* names = info_text(info, CL_PROGRAM_KERNEL_NAMES, 0)
    cdef unsigned count = info_number(info, CL_PROGRAM_NUM_KERNELS, 0)
    if kernels != NULL and capacity < count:
        return CL_INVALID_VALUE
    while kernels != NULL and made < count and status == 0:
        snprintf(name, sizeof(name), "%.*s", <int>strcspn(names, ";"), names)
        names += strcspn(names, ";")
        names += names[0] != 0
        kernels[made] = <Kernel*>kernel_named(program, name, &status)
        made += 1
    for at in range(made if status else 0):
        drop(kernels[at])
    if given != NULL and status == 0:
        given[0] = count
    return status


cdef int assign(Argument* argument, int name, const void* value, size_t size) noexcept nogil:
    argument.value.length = 0
    argument.name = name if bytes_add(&argument.value, value, size) else 0
    return 0 if argument.name else CL_OUT_OF_HOST_MEMORY


cdef public void* icd_CloneKernel(Kernel* original, int* error) noexcept nogil:
    lock_until_return()
    cdef unsigned at
    cdef int status = check(original, KIND_KERNEL)
    cdef Kernel* kernel = NULL if status else kernel_new(original.program, original.function, NULL)
    for at in range(kernel.function.parameter_count if kernel != NULL else 0):
        argument = &original.arguments[at]
        if argument.name:
            status = status or assign(&kernel.arguments[at], argument.name, argument.value.data,
                                      argument.value.length)
    return object_or_error(kernel, status, error)


cdef int try_value(Kernel* kernel, unsigned index, const void* value, size_t size) noexcept nogil:
    """Only the native driver knows the size of a parameter's type, so it is asked once."""
    cdef Parameter* parameter = &kernel.function.parameters[index]
    cdef Request request = request_of(TRY_ARGUMENTS, 0)
    cdef Bytes payload = bytes_view(NULL, 0)
    cdef int status = 0
    cdef unsigned at
    if not 0 < size <= MAX_VALUE:
        return CL_INVALID_ARG_SIZE
    if size == parameter.accepted_size:
        return 0
    info_add(&payload, BY_VALUE, index, value, size)
    for at in range(kernel.program.build_count):
        node = kernel.program.builds[at].device.node
        request.source.handle = kernel.function.variants[at].handle
        if request.source.handle and not node.lost:
            status = rpc_call(node, request, &payload, NULL)
            if not node.lost:
                break
    bytes_free(&payload)
    parameter.accepted_size = parameter.accepted_size if status else size
    return status


cdef ArgumentKind guess_kind(const void* value, size_t size, const void* pointer) noexcept nogil:
    if value == NULL:
        return LOCAL
    if size != sizeof(void*):
        return VALUE
    if check_pointer(pointer, KIND_MEMORY) == 0:
        return IMAGE_OBJECT if (<const Memory*>pointer).element else BUFFER_OBJECT
    return SAMPLER_OBJECT if check_pointer(pointer, KIND_SAMPLER) == 0 else VALUE


cdef int check_object_argument(const Parameter* parameter, ArgumentKind kind,
                               const void* pointer) noexcept nogil:
    cdef const Memory* memory = <const Memory*>pointer
    if kind == SAMPLER_OBJECT:
        return check_pointer(pointer, KIND_SAMPLER)
    if check_pointer(pointer, KIND_MEMORY) or (memory.element != 0) != (kind == IMAGE_OBJECT):
        return CL_INVALID_MEM_OBJECT
    if parameter.kind == IMAGE_OBJECT and memory.flags & (CL_MEM_WRITE_ONLY if parameter.read_only
                                                          else CL_MEM_READ_ONLY):
        return CL_INVALID_ARG_VALUE
    return 0


cdef public int icd_SetKernelArg(Kernel* kernel, unsigned index, size_t size,
                                 const void* value) noexcept nogil:
    lock_until_return()
    cdef void* pointer = NULL
    if check(kernel, KIND_KERNEL) or index >= kernel.function.parameter_count:
        return check(kernel, KIND_KERNEL) or CL_INVALID_ARG_INDEX
    cdef const Parameter* parameter = &kernel.function.parameters[index]
    cdef Argument* argument = &kernel.arguments[index]
    if value != NULL and size == sizeof(pointer):
        memcpy(&pointer, value, size)
    cdef ArgumentKind kind = (parameter.kind if parameter.kind != UNKNOWN
                              else guess_kind(value, size, pointer))
    if (value != NULL) if kind == LOCAL else (value == NULL and kind != BUFFER_OBJECT):
        return CL_INVALID_ARG_VALUE
    if kind == VALUE:
        return try_value(kernel, index, value, size) or assign(argument, BY_VALUE, value, size)
    if size == 0 or (kind != LOCAL and size != sizeof(pointer)):
        return CL_INVALID_ARG_SIZE
    if kind == LOCAL or (kind == BUFFER_OBJECT and pointer == NULL):
        return assign(argument, BY_SIZE, &size, sizeof(size))
    return (check_object_argument(parameter, kind, pointer)
            or assign(argument, BY_HANDLE, &pointer, size))


cdef public int icd_DescribeKernel(Kernel* kernel, unsigned name, Query query) noexcept nogil:
    if name == CL_KERNEL_FUNCTION_NAME:
        return give_text(query, kernel.function.name)
    if name == CL_KERNEL_CONTEXT:
        return give_pointer(query, kernel.program.context)
    if name == CL_KERNEL_PROGRAM:
        return give_pointer(query, kernel.program)
    if name == CL_KERNEL_NUM_ARGS or name == CL_KERNEL_ATTRIBUTES:
        return give_record(query, &kernel.function.first_variant.info, name, 0)
    return CL_INVALID_VALUE


cdef public int icd_GetKernelArgInfo(Kernel* kernel, unsigned index, unsigned name, size_t capacity,
                                     void* value, size_t* size) noexcept nogil:
    lock_until_return()
    if check(kernel, KIND_KERNEL) or index >= kernel.function.parameter_count:
        return check(kernel, KIND_KERNEL) or CL_INVALID_ARG_INDEX
    if not CL_KERNEL_ARG_ADDRESS_QUALIFIER <= name <= CL_KERNEL_ARG_NAME:
        return CL_INVALID_VALUE
    if kernel.program.hides_parameters:
        return CL_KERNEL_ARG_INFO_NOT_AVAILABLE
    return give_record(Query(capacity, value, size), &kernel.function.first_variant.info, name,
                       index)


cdef size_t local_memory_of(const Kernel* kernel, const Variant* variant) noexcept nogil:
    cdef size_t total = variant.local_memory
    cdef unsigned at
    for at in range(kernel.function.parameter_count):
        if (kernel.arguments[at].name == BY_SIZE
                and kernel.function.parameters[at].kind != BUFFER_OBJECT):
            total += min((<size_t*>kernel.arguments[at].value.data)[0], <size_t>1 << 48)
    return total


cdef public int icd_GetKernelWorkGroupInfo(Kernel* kernel, Device* device, unsigned name,
                                           size_t capacity, void* value,
                                           size_t* size) noexcept nogil:
    lock_until_return()
    cdef Query query = Query(capacity, value, size)
    if check(kernel, KIND_KERNEL):
        return CL_INVALID_KERNEL
    cdef const Variant* variant = variant_for(kernel.program, kernel.function, device)
    if device == NULL and kernel.program.build_count == 1:
        variant = kernel.function.first_variant
    if variant == NULL:
        return CL_INVALID_DEVICE
    if name == CL_KERNEL_LOCAL_MEM_SIZE:
        return give_long(query, local_memory_of(kernel, variant))
    if name < CL_KERNEL_WORK_GROUP_SIZE:
        return CL_INVALID_VALUE
    return give_record(query, &variant.info, name, 0)
