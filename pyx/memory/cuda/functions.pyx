"""Loads and launches CUDA kernels."""
from libc.errno cimport EINVAL, ENOEXEC
from libc.stdint cimport INT32_MAX, UINT16_MAX, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, strtoul
from libc.string cimport memchr, memcpy, strlen, strncmp, strspn

from pyx.base.errors cimport fail, fail_memory
from pyx.base.files cimport Bytes
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_OUT_OF_MEMORY, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, cu, cuda_check,
    cuda_explain,
)
from pyx.memory.cuda.context cimport Gpu, SavedContext, cuda_enter, cuda_leave, cuda_leave_with
from pyx.memory.cuda.queues cimport MAX_ARGUMENTS, Launch, queue_launch
from pyx.memory.memory_ops cimport Device, Grid, Value


cdef enum:
    DEFAULT_GROUP = 256
    WARP = 32
    MAX_GROUP_Z = 64
    MAX_SYMBOL = 4096

cdef struct FullLaunch:
    Launch launch
    uint64_t arguments[MAX_ARGUMENTS]

cdef uint64_t functions_loaded

cdef struct Function:
    uint64_t serial
    void* module
    void* handle
    int max_threads
    int max_shared_bytes  # dynamic
    int shared_limit_raised
    int parameter_count  # 0 also when the driver cannot tell
    size_t parameter_sizes[MAX_ARGUMENTS]


cdef bint is_mangled(const char* symbol, const char* name) noexcept nogil:
    """Whether a symbol that starts with _Z is a function of that name, in any namespace."""
    cdef bint nested = symbol[2] == b"N"
    cdef char* part = <char*>symbol + 2 + nested
    cdef size_t length
    cdef bint matches = False
    part += part[0] == b"L"  # static
    while b"1" <= part[0] <= b"9":
        length = strtoul(part, &part, 10)
        if length > MAX_SYMBOL or memchr(part, 0, length) != NULL:
            return False
        matches = length == strlen(name) and strncmp(part, name, length) == 0
        if not nested:
            break
        part += length
    return matches


cdef int find_function(Function* function, const char* image, size_t length,
                       const char* name) noexcept nogil:
    """CUBIN and PTX both hold their symbols as plain text, and the driver knows the real ones."""
    cdef char symbol[MAX_SYMBOL]
    cdef void* found = NULL
    cdef size_t at
    if cu().ModuleGetFunction(&function.handle, function.module, name) == 0:
        return 0
    function.handle = NULL
    for at in range(length):
        if image[at] != b"_" or image[at + 1] != b"Z" or not is_mangled(image + at, name):
            continue
        snprintf(symbol, sizeof(symbol), "%.*s", <int>strspn(
            image + at, "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
            image + at)
        if cu().ModuleGetFunction(&found, function.module, symbol) == 0:
            if function.handle != NULL and function.handle != found:
                return fail(ENOEXEC, "several kernels are called '%s'; rename one", name)
            function.handle = found
    if function.handle == NULL:
        return fail(ENOEXEC, "the source has no __global__ function called '%s'", name)
    return 0


cdef int query_limits(const Gpu* gpu, Function* function) noexcept nogil:
    cdef int static_bytes = 0
    cdef size_t offset
    cdef int status = (cu().FuncGetAttribute(&function.max_threads,
                                             CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                             function.handle)
                       or cu().FuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                                function.handle))
    function.max_shared_bytes = max(gpu.max_shared_bytes - static_bytes, 0)
    while (cu().FuncGetParamInfo != NULL and function.parameter_count < MAX_ARGUMENTS
           and cu().FuncGetParamInfo(function.handle, function.parameter_count, &offset,
                                     &function.parameter_sizes[function.parameter_count]) == 0):
        function.parameter_count += 1
    return cuda_check(status, "load a kernel")


cdef int load_image(Device* device, Function* function, const char* image, size_t length,
                    const char* name) noexcept nogil:
    cdef int status = cu().ModuleLoadData(&function.module, image)
    if status == CUDA_ERROR_OUT_OF_MEMORY:
        return cuda_check(status, "load a kernel")
    if status != 0:
        return fail(ENOEXEC, "%s did not load the compiled kernel: %s (error %d)", device.name,
                    cuda_explain(status), status)
    cdef int result = (find_function(function, image, length, name)
                       or query_limits(<Gpu*>device, function))
    if result < 0:
        cu().ModuleUnload(function.module)
    return result


cdef int load(Device* device, const Bytes* binary, const char* name, void** out) noexcept nogil:
    cdef SavedContext saved
    cdef Function* function = <Function*>calloc(1, sizeof(Function))
    cdef char* image = <char*>calloc(binary.length + 1, 1)  # aligned, and with an end
    cdef int result = (fail_memory() if function == NULL or image == NULL
                       else cuda_enter(device, &saved))
    if result == 0:
        memcpy(image, binary.data, binary.length)
        result = load_image(device, function, image, binary.length, name)
        cuda_leave(&saved)
    free(image)
    if result < 0:
        free(function)
    else:
        function.serial = atomic_add(&functions_loaded, 1)
        out[0] = function
    return result


cdef void unload(Device* device, void* function) noexcept nogil:
    cdef SavedContext saved
    if cuda_enter(device, &saved) == 0:
        cu().ModuleUnload((<Function*>function).module)
        cuda_leave(&saved)
    free(function)


cdef int list_arguments(const Function* function, const Value* values, int count,
                        uint64_t* arguments) noexcept nogil:
    cdef size_t size
    cdef int at
    if count > MAX_ARGUMENTS or function.parameter_count not in (0, count):
        return fail(EINVAL, "the kernel has %d parameters, but was declared with %d",
                    function.parameter_count, count)
    for at in range(count):
        size = values[at].size if values[at].size > 0 else sizeof(void*)
        if function.parameter_count > 0 and function.parameter_sizes[at] != size:
            return fail(EINVAL, "the kernel's parameter %d has %zu bytes, but was declared with "
                        "%zu", at + 1, function.parameter_sizes[at], size)
        arguments[at] = (values[at].number.u64 if values[at].size > 0
                         else <uint64_t>values[at].pointer.at)
    return 0


cdef void choose_group(const Function* function, const Grid* grid, uint64_t* group) noexcept nogil:
    cdef uint64_t budget = max(min(function.max_threads, <int>DEFAULT_GROUP), 1)
    cdef int axis
    if grid.group[0] or grid.group[1] or grid.group[2]:
        for axis in range(3):
            group[axis] = max(grid.group[axis], <uint32_t>1)
        return
    cdef bint flat = grid.count[1] == 1 and grid.count[2] == 1
    group[0] = min(grid.count[0], budget, budget if flat else <uint64_t>WARP)
    group[1] = min(grid.count[1], budget // group[0])
    group[2] = min(grid.count[2], budget // (group[0] * group[1]), <uint64_t>MAX_GROUP_Z)


cdef int allow_shared(Function* function, uint32_t shared_bytes) noexcept nogil:
    if shared_bytes > <uint32_t>function.max_shared_bytes:
        return fail(EINVAL, "the kernel can have %d bytes of dynamic shared memory, not %u",
                    function.max_shared_bytes, shared_bytes)
    if shared_bytes == 0 or atomic_get(&function.shared_limit_raised):
        return 0
    # All the way, so that no thread lowers it under another's launch.
    cdef int status = cu().FuncSetAttribute(function.handle,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            function.max_shared_bytes)
    atomic_set(&function.shared_limit_raised, status == 0)
    return cuda_check(status, "give a kernel its shared memory")


cdef int fill_launch(const Function* function, const Grid* grid, Launch* launch) noexcept nogil:
    cdef uint64_t group[3]
    cdef uint64_t groups
    cdef int axis
    choose_group(function, grid, group)
    for axis in range(3):
        groups = (grid.count[axis] - 1) // group[axis] + 1
        if groups > <uint64_t>(INT32_MAX if axis == 0 else UINT16_MAX):
            return fail(EINVAL, "a launch of %lu groups along axis %d is more than CUDA allows",
                        groups, axis)
        launch.groups[axis], launch.group[axis] = <unsigned>groups, <unsigned>group[axis]
    launch.serial, launch.function = function.serial, <void*>function.handle
    launch.shared_bytes, launch.max_threads = grid.shared_bytes, function.max_threads
    return 0


cdef int launch(Device* device, void* queue, void* loaded, const Value* values, int count,
                const Grid* grid) noexcept nogil:
    cdef Function* function = <Function*>loaded
    cdef FullLaunch full
    cdef SavedContext saved
    if not (grid.count[0] and grid.count[1] and grid.count[2]):
        return 0
    full.launch.argument_count = count
    return (list_arguments(function, values, count, full.arguments)
            or fill_launch(function, grid, &full.launch) or cuda_enter(device, &saved)
            or cuda_leave_with(&saved, allow_shared(function, grid.shared_bytes)
                               or queue_launch(queue, &full.launch)))


cdef void cuda_add_functions(MemoryOps* ops) noexcept nogil:
    ops.load = load
    ops.unload = unload
    ops.launch = launch
