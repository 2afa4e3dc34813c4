"""Makes kernels, from a caller's description or from the definition that a peer has sent."""
from libc.errno cimport EINVAL, ENOENT
from libc.stdlib cimport calloc, free
from libc.string cimport memchr, memcmp, memcpy, strlen

from pyx.base.errors cimport fail, fail_memory, struct_export, struct_import
from pyx.fused.analysis.checks cimport effects_check, includes_check
from pyx.fused.analysis.subscripts cimport subscripts_find
from pyx.fused.analysis.variables cimport variables_find
from pyx.fused.compile.lexer cimport text_has_token, text_is_name
from pyx.fused.compile.macros cimport source_drop_preamble, source_free, source_read
from pyx.fused.compile.parameters cimport parameters_check_body, parameters_find, parameters_parse
from pyx.fused.compile.programs cimport Build, builds_free
from pyx.includes.api cimport (
    SKIFF_CUDA_C, SKIFF_INSTALLED, SKIFF_MAX_CODE, SKIFF_MAX_NAME, SKIFF_OPENCL_BINARY,
    SKIFF_OPENCL_C, SKIFF_POINTER, SKIFF_PORTABLE, skiff_kernel, skiff_kernel_spec,
    skiff_parameter_info,
)
from pyx.includes.atomic cimport atomic_add, atomic_get


cdef enum:
    PARAMETERS
    NAME
    PREAMBLE
    CODE
    PART_COUNT

# Followed by the parts, each with a final NUL that its size counts. One that is absent has size 0.
cdef struct Definition:
    uint32_t language
    uint32_t sizes[PART_COUNT]

cdef int64_t serials
cdef int64_t alive


cdef int split(const Kernel* kernel, const char** parts, Definition* header) noexcept nogil:
    cdef size_t at = sizeof(Definition)
    cdef size_t size
    cdef int part
    if kernel.definition_size < at:
        return fail(EINVAL, "a kernel's definition is malformed")
    memcpy(header, kernel.definition, at)
    for part in range(PART_COUNT):
        size = header.sizes[part]
        if size > kernel.definition_size - at or (size and kernel.definition[at + size - 1] != 0):
            return fail(EINVAL, "a kernel's definition is malformed")
        parts[part] = kernel.definition + at if size > 0 else NULL
        if (size > 0 and (part != CODE or header.language != SKIFF_OPENCL_BINARY)
                and memchr(parts[part], 0, size - 1) != NULL):
            return fail(EINVAL, "a kernel's source has a NUL byte in it; save it as UTF-8")
        at += size
    return 0 if at == kernel.definition_size else fail(EINVAL, "a kernel's definition is malformed")


cdef int interpret(Kernel* kernel) noexcept nogil:
    cdef const char* parts[PART_COUNT]
    cdef Definition header
    if split(kernel, parts, &header) < 0:
        return -EINVAL
    kernel.language = header.language
    kernel.name = parts[NAME] or <const char*>""
    kernel.preamble = parts[PREAMBLE] or <const char*>""
    kernel.code = parts[CODE] or <const char*>""
    kernel.code_length = max(header.sizes[CODE], 1u) - 1
    if kernel.language > SKIFF_INSTALLED:
        return fail(EINVAL, "%u is not a kernel language", kernel.language)
    if kernel.language != SKIFF_PORTABLE and not (text_is_name(kernel.name)
                                                  and header.sizes[NAME] <= SKIFF_MAX_NAME):
        return fail(EINVAL, "a kernel's name must be a C identifier of at most %d characters",
                    <int>SKIFF_MAX_NAME - 1)
    if kernel.language != SKIFF_PORTABLE and kernel.preamble[0] != 0:
        return fail(EINVAL, "only a portable kernel has a preamble")
    if kernel.language != SKIFF_INSTALLED and kernel.code_length == 0:
        return fail(EINVAL, "the kernel's code is empty")
    if kernel.language == SKIFF_PORTABLE and parameters_check_body(kernel.code) < 0:
        return -EINVAL
    kernel.filters = kernel.language == SKIFF_INSTALLED or (
        kernel.language == SKIFF_PORTABLE and text_has_token(kernel.code, "keep"))
    if parts[PARAMETERS] != NULL:
        return parameters_parse(kernel, parts[PARAMETERS])
    if kernel.language in (SKIFF_CUDA_C, SKIFF_OPENCL_C):
        return parameters_find(kernel)
    return fail(EINVAL, "this kind of kernel needs its parameters, such as 'float* x, int n'")


cdef int analyze_source(Kernel* kernel) noexcept nogil:
    cdef int result = (source_read(&kernel.source, kernel.preamble, kernel.code)
                       or effects_check(&kernel.source))
    if result == 0:
        variables_find(&kernel.source)
        result = subscripts_find(kernel)
    if result == 0:
        source_drop_preamble(&kernel.source)
    return result


cdef int find_indexing(Kernel* kernel) noexcept nogil:
    """An installed function cannot see how long its windows are, so its destination and its source
    are taken to have `count` elements, as they do in a transfer."""
    cdef Parameter* parameter
    cdef unsigned at
    for at in range(min(kernel.parameter_count, 2u) if kernel.language == SKIFF_INSTALLED else 0):
        parameter = &kernel.parameters[at]
        parameter.is_indexed = parameter.flags & SKIFF_POINTER and parameter.size > 0
    return analyze_source(kernel) if kernel.language == SKIFF_PORTABLE else 0


cdef bint definition_has_code(const char* definition, size_t size) noexcept nogil:
    return size < sizeof(Definition) or (<const Definition*>definition).language != SKIFF_INSTALLED


cdef int kernel_from_definition(char* definition, size_t size, Kernel** out) noexcept nogil:
    cdef Kernel* kernel = <Kernel*>calloc(1, sizeof(Kernel))
    if kernel == NULL:
        free(definition)
        return fail_memory()
    kernel.references = 1
    kernel.serial = atomic_add(&serials, 1)
    kernel.definition, kernel.definition_size = definition, size
    atomic_add(&alive, 1)
    cdef int result = interpret(kernel) or includes_check(kernel) or find_indexing(kernel)
    if result < 0:
        kernel_drop(kernel)
    else:
        out[0] = kernel
    return result


cdef Kernel* kernel_hold(Kernel* kernel) noexcept nogil:
    atomic_add(&kernel.references, 1)
    return kernel


cdef void kernel_drop(Kernel* kernel) noexcept nogil:
    if kernel == NULL or atomic_add(&kernel.references, -1) > 0:
        return
    builds_free(<Build*>kernel.builds)
    source_free(&kernel.source)
    free(kernel.words)
    free(kernel.definition)
    free(kernel)
    atomic_add(&alive, -1)


cdef int64_t kernel_count() noexcept nogil:
    return atomic_get(&alive)


cdef size_t clean_source(const char** source, size_t length) noexcept nogil:
    """Leaves out a byte order mark, and a final NUL that the length counts."""
    if length >= 3 and memcmp(source[0], b"\xef\xbb\xbf", 3) == 0:
        source[0] += 3
        length -= 3
    return length - (length > 0 and source[0][length - 1] == 0)


cdef public int skiff_kernel_new(const skiff_kernel_spec* given, skiff_kernel** out) noexcept nogil:
    cdef skiff_kernel_spec spec
    if struct_import(&spec, sizeof(spec), given) < 0:
        return -EINVAL
    if out == NULL or (spec.code == NULL and spec.code_length > 0):
        return fail(EINVAL, "skiff_kernel_new needs the code, and a place for the kernel")
    cdef const char** parts = [spec.parameters, spec.name, spec.preamble, <const char*>spec.code]
    cdef size_t length, size = sizeof(Definition)
    cdef Definition header
    cdef int part
    header.language = spec.language
    for part in range(PART_COUNT):
        header.sizes[part] = 0
        if parts[part] == NULL:
            continue
        length = spec.code_length if part == CODE else strlen(parts[part])
        if length >= SKIFF_MAX_CODE or size + length >= SKIFF_MAX_CODE:
            return fail(EINVAL, "a kernel must be smaller than %d MiB", <int>SKIFF_MAX_CODE >> 20)
        if part != CODE or spec.language != SKIFF_OPENCL_BINARY:
            length = clean_source(&parts[part], length)
        header.sizes[part] = length + 1
        size += length + 1
    cdef char* definition = <char*>calloc(1, size)
    if definition == NULL:
        return fail_memory()
    memcpy(definition, &header, sizeof(header))
    length = sizeof(header)
    for part in range(PART_COUNT):
        if parts[part] != NULL:
            memcpy(definition + length, parts[part], header.sizes[part] - 1)
        length += header.sizes[part]
    return kernel_from_definition(definition, size, <Kernel**>out)


cdef public int skiff_kernel_parameter(const skiff_kernel* handle, size_t index,
                                       skiff_parameter_info* out) noexcept nogil:
    cdef const Kernel* kernel = <const Kernel*>handle
    if kernel == NULL:
        return fail(EINVAL, "the kernel is NULL")
    if index >= kernel.parameter_count:
        return fail(ENOENT, "the kernel has %u parameters", kernel.parameter_count)
    cdef const Parameter* parameter = &kernel.parameters[index]
    cdef skiff_parameter_info info = skiff_parameter_info(
        size=sizeof(skiff_parameter_info), type=parameter.type, flags=parameter.flags,
        name=parameter.name)
    return struct_export(out, &info, sizeof(info))


cdef public int skiff_kernel_filters(const skiff_kernel* kernel) noexcept nogil:
    return kernel != NULL and (<const Kernel*>kernel).filters


cdef public void skiff_kernel_free(skiff_kernel* kernel) noexcept nogil:
    kernel_drop(<Kernel*>kernel)
