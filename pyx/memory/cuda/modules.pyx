"""Loads a CUDA kernel into each context that launches it."""
from libc.errno cimport ENOEXEC
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, strtoul
from libc.string cimport memchr, memcpy, strdup, strlen, strncmp, strspn

from pyx.base.errors cimport fail, fail_memory
from pyx.base.files cimport Bytes
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_OUT_OF_MEMORY, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, cu, cuda_check,
    cuda_explain,
)
from pyx.memory.cuda.context cimport (
    Gpu, SavedContext, cuda_enter_context, cuda_leave, cuda_leave_with,
)
from pyx.memory.cuda.work_context cimport cuda_defer, cuda_enter_for_work

cdef enum:
    MAX_SYMBOL = 4096

cdef uint64_t functions_loaded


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


cdef int find_function(const Function* function, Module* module) noexcept nogil:
    """CUBIN and PTX both hold their symbols as plain text, and the driver knows the real ones."""
    cdef const char* image = function.image
    cdef const char* name = function.name
    cdef char symbol[MAX_SYMBOL]
    cdef void* found = NULL
    cdef size_t at
    if cu().ModuleGetFunction(&module.function, module.handle, name) == 0:
        return 0
    module.function = NULL
    for at in range(function.length):
        if image[at] != b"_" or image[at + 1] != b"Z" or not is_mangled(image + at, name):
            continue
        snprintf(symbol, sizeof(symbol), "%.*s", <int>strspn(
            image + at, "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
            image + at)
        if cu().ModuleGetFunction(&found, module.handle, symbol) == 0:
            if module.function != NULL and module.function != found:
                return fail(ENOEXEC, "several kernels are called '%s'; rename one", name)
            module.function = found
    if module.function == NULL:
        return fail(ENOEXEC, "the source has no __global__ function called '%s'", name)
    return 0


cdef int query_limits(const Gpu* gpu, Function* function, void* handle) noexcept nogil:
    cdef int static_bytes = 0
    cdef size_t offset
    cdef int status = (cu().FuncGetAttribute(&function.max_threads,
                                             CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle)
                       or cu().FuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                                handle))
    function.max_shared_bytes = max(gpu.max_shared_bytes - static_bytes, 0)
    while (cu().FuncGetParamInfo != NULL and function.parameter_count < MAX_ARGUMENTS
           and cu().FuncGetParamInfo(handle, function.parameter_count, &offset,
                                     &function.parameter_sizes[function.parameter_count]) == 0):
        function.parameter_count += 1
    return cuda_check(status, "load a kernel")


cdef int load_module(const Function* function, Module* module) noexcept nogil:
    cdef int status = cu().ModuleLoadData(&module.handle, function.image)
    if status == CUDA_ERROR_OUT_OF_MEMORY:
        return cuda_check(status, "load a kernel")
    if status != 0:
        return fail(ENOEXEC, "%s did not load the compiled kernel: %s (error %d)",
                    function.device.name, cuda_explain(status), status)
    cdef int result = find_function(function, module)
    if result < 0:
        cu().ModuleUnload(module.handle)
    atomic_set(&module.is_loaded, result == 0)
    return result


cdef int allow_shared(const Function* function, Module* module) noexcept nogil:
    """All the way, so that no thread lowers it under another's launch."""
    cdef int status = cu().FuncSetAttribute(module.function,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            function.max_shared_bytes)
    atomic_set(&module.shared_limit_raised, status == 0)
    return cuda_check(status, "give a kernel its shared memory")


cdef int function_handle(Function* function, int which, uint32_t shared_bytes,
                         void** handle) noexcept nogil:
    cdef Module* module = &function.modules[which]
    cdef int result = 0
    if not atomic_get(&module.is_loaded):
        pthread_mutex_lock(&module.loading)
        result = 0 if module.is_loaded else load_module(function, module)
        pthread_mutex_unlock(&module.loading)
    handle[0] = module.function
    if result == 0 and shared_bytes > 0 and not atomic_get(&module.shared_limit_raised):
        return allow_shared(function, module)
    return result


cdef void unload_now(void* loaded, int unused) noexcept nogil:
    cdef Function* function = <Function*>loaded
    cdef SavedContext saved
    cdef int which
    for which in range(2):
        if (function.modules[which].is_loaded
                and cuda_enter_context(function.device, which, &saved) == 0):
            cu().ModuleUnload(function.modules[which].handle)
            cuda_leave(&saved)
    free(function.image)
    free(function.name)
    free(function)


cdef void unload(Device* device, void* function) noexcept nogil:
    cuda_defer(device, unload_now, function, 0)


cdef int load(Device* device, const Bytes* binary, const char* name, void** out) noexcept nogil:
    cdef SavedContext saved
    cdef void* handle = NULL
    cdef Function* function = <Function*>calloc(1, sizeof(Function))
    if function == NULL:
        return fail_memory()
    function.device, function.serial = device, atomic_add(&functions_loaded, 1)
    function.length, function.name = binary.length, strdup(name)
    function.image = <char*>calloc(binary.length + 1, 1)  # aligned, and with an end
    cdef int result = (fail_memory() if function.image == NULL or function.name == NULL
                       else cuda_enter_for_work(device, &saved))
    if result == 0:
        memcpy(function.image, binary.data, binary.length)
        result = cuda_leave_with(&saved, function_handle(function, saved.which, 0, &handle)
                                 or query_limits(<Gpu*>device, function, handle))
    if result < 0:
        unload(device, function)
    else:
        out[0] = function
    return result


cdef void cuda_add_modules(MemoryOps* ops) noexcept nogil:
    ops.load = load
    ops.unload = unload
