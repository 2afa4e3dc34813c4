"""Writes a portable kernel out as C, CUDA C or OpenCL C."""
from libc.stdio cimport fprintf, fputs

from pyx.fused.compile.device_src cimport entry_text, mathematics_text, vocabulary_text
from pyx.fused.compile.lexer cimport Token, token_among, token_next
from pyx.fused.kernels.kernel cimport Kernel, Parameter
from pyx.fused.ops.builtin cimport type_is_narrow, type_spelling
from pyx.includes.api cimport SKIFF_BYTES, SKIFF_CONST, SKIFF_POINTER


cdef void write_type(FILE* out, const Parameter* parameter) noexcept nogil:
    if not parameter.flags & SKIFF_POINTER:
        fputs(type_spelling(parameter.type), out)
        return
    fputs("GLOBAL ", out)
    if parameter.flags & SKIFF_CONST:
        fputs("const ", out)
    fprintf(out, "%s*", parameter.spelling if parameter.type == SKIFF_BYTES
            else type_spelling(parameter.type))


cdef const char* doubled_l(Token token) noexcept nogil:
    cdef int at
    for at in range(token.length - 1 if c'0' <= token.start[0] <= c'9' else 0):
        if token.start[at] in b"lL" and token.start[at + 1] == token.start[at]:
            return token.start + at
    return NULL


cdef void write_users_text(FILE* out, const char* part, const char* text) noexcept nogil:
    """OpenCL's `long long` and `1LL` have 128 bits, so each becomes long. Columns stay in place."""
    cdef const char* rest = text
    cdef Token previous = Token(text, 0)
    cdef Token token = token_next(&rest)
    cdef const char* surplus
    fprintf(out, '#line 1 "%s"\n', part)
    while token.length > 0:
        surplus = doubled_l(token)
        if surplus != NULL:
            fprintf(out, "%.*s%.*s ", <int>(surplus - text), text, <int>(rest - surplus - 1),
                    surplus + 1)
            text = rest
        elif token_among(token, "long") and token_among(previous, "long"):
            fprintf(out, "%.*s    ", <int>(token.start - text), text)
            text = rest
        previous, token = token, token_next(&rest)
    # The empty line ends a last line that has a backslash.
    fprintf(out, "%s\n\n", text)


cdef void write_signature(FILE* out, const Kernel* kernel) noexcept nogil:
    cdef unsigned at
    fputs('#line 1 "parameters"\nSKIFF_INLINE void skiff_body(', out)
    for at in range(kernel.parameter_count):
        write_type(out, &kernel.parameters[at])
        fprintf(out, " %s, ", kernel.parameters[at].name)
    fprintf(out, "const int64_t i, const int64_t %sposition, bool* skiff_keep)",
            <const char*>"" if kernel.uses_position else <const char*>"skiff_")


cdef void write_host_call(FILE* out, const Kernel* kernel) noexcept nogil:
    """The arguments are copied out first, so that no store in the loop can seem to change them."""
    cdef const Parameter* parameter
    cdef unsigned at
    fputs("#define SKIFF_UNPACK", out)
    for at in range(kernel.parameter_count):
        parameter = &kernel.parameters[at]
        fputs(" ", out)
        write_type(out, parameter)
        if parameter.flags & SKIFF_POINTER:
            fprintf(out, " skiff_%u = skiff_arguments[%u];", at, at)
        else:
            fprintf(out, " skiff_%u = *(%s*)skiff_arguments[%u];", at,
                    type_spelling(parameter.type), at)
    fputs("\n#define SKIFF_ARGUMENTS", out)
    for at in range(kernel.parameter_count):
        fprintf(out, " skiff_%u,", at)


cdef void write_device_call(FILE* out, const Kernel* kernel) noexcept nogil:
    cdef const Parameter* parameter
    cdef unsigned at
    fputs("#define SKIFF_PARAMETERS", out)
    for at in range(kernel.parameter_count):
        parameter = &kernel.parameters[at]
        if parameter.flags & SKIFF_POINTER:
            fprintf(out, " GLOBAL char* skiff_%u, int64_t skiff_distance_%u,", at, at)
        elif type_is_narrow(parameter.type):
            fprintf(out, " uint16_t skiff_%u,", at)
        else:
            fprintf(out, " %s skiff_%u,", type_spelling(parameter.type), at)
    fputs("\n#define SKIFF_ARGUMENTS", out)
    for at in range(kernel.parameter_count):
        parameter = &kernel.parameters[at]
        if parameter.flags & SKIFF_POINTER:
            fputs(" (", out)
            write_type(out, parameter)
            fprintf(out, ")(skiff_%u + skiff_distance_%u),", at, at)
        elif type_is_narrow(parameter.type):
            fprintf(out, " %s_of(skiff_%u),", type_spelling(parameter.type), at)
        else:
            fprintf(out, " skiff_%u,", at)


cdef void portable_write(FILE* out, const Device* device, const void* context) noexcept nogil:
    cdef const Kernel* kernel = <const Kernel*>context
    fprintf(out, "%s%s", mathematics_text, vocabulary_text)
    write_users_text(out, "preamble", kernel.preamble)
    write_signature(out, kernel)
    fputs(';\n#line 1 "skiff"\n', out)
    if device == NULL:
        write_host_call(out, kernel)
    else:
        write_device_call(out, kernel)
    fprintf(out, "\n#define SKIFF_FILTERS %d\n#define SKIFF_USES_POSITION %d\n%s",
            <int>kernel.filters, <int>kernel.uses_position, entry_text)
    # The body comes last, so that the compiler blames it for an unclosed brace or comment.
    write_signature(out, kernel)
    fputs(" {{\n", out)
    write_users_text(out, "body", kernel.code)
    fputs("}}\n", out)
