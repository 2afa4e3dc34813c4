"""Refuses the kernels that would compile, but might not do what their source says."""
from libc.errno cimport EINVAL
from libc.stdlib cimport free
from libc.string cimport strcspn, strncmp, strspn

from pyx.base.errors cimport fail, fail_memory
from pyx.fused.compile.lexer cimport (
    Token, text_join_lines, token_among, token_next, token_next_whole,
)
from pyx.fused.compile.macros cimport (
    find_function, is_among, is_assignment, partner_of, step_over, token_at,
)
from pyx.includes.api cimport SKIFF_CUDA_C, SKIFF_OPENCL_C, SKIFF_PORTABLE


cdef bint may_store(const Source* source, Token function) noexcept nogil:
    """Whether it is a helper with a pointer parameter that is not const."""
    cdef int at, name = find_function(source, function, 0)
    cdef bint is_const = False
    for at in range(name + 2, partner_of(source, name + 1) if name < source.body else 0):
        if is_among(source, at, "* [") and not is_const:
            return True
        is_const = (is_among(source, at, "const CONSTANT")
                    or (is_const and not is_among(source, at, ",")))
    return False


cdef bint has_effect(const Source* source, int at) noexcept nogil:
    return (is_assignment(source, at) or is_among(source, at, "++ --")
            or (is_among(source, at + 1, "(") and may_store(source, token_at(source, at))))


cdef int effects_check(const Source* source) noexcept nogil:
    cdef Token name = Token("", 0)
    cdef int at, end = 0
    for at in range(source.words.count):
        if at < end and has_effect(source, at):
            return fail(EINVAL, "the kernel has '%.*s' in an argument of %.*s, which may be "
                        "evaluated twice; assign the argument to a variable first",
                        token_at(source, at).length, token_at(source, at).start, name.length,
                        name.start)
        if at >= end and is_among(source, at, "min max abs") and is_among(source, at + 1, "("):
            name, end = token_at(source, at), step_over(source, at + 1)
    return 0


cdef bint names_cuda_header(const char* text) noexcept nogil:
    """CUDA's headers come with the compiler, whose version is in the cache key."""
    cdef Token name = token_next(&text)
    cdef size_t at, length = strcspn(text, ">\n")
    if not token_among(name, "<"):
        return token_among(name, '"cuda_fp16.h" "cuda_bf16.h"')
    for at in range(length):
        if strncmp(text + at, "..", 2) == 0:
            return False
    return strspn(text, " \t/") == 0


cdef bint reads_file(const char* text, unsigned language, Token* token) noexcept nogil:
    cdef Token previous = Token(text, 0)
    token[0] = token_next_whole(&text)
    while token.length > 0:
        if token_among(previous, "#") and token_among(token[0],
                                                      "include include_next import embed"):
            if not (language == SKIFF_CUDA_C and names_cuda_header(text)):
                return True
        elif token_among(token[0], "__has_include __has_include_next __has_embed"):
            if not (language == SKIFF_CUDA_C and token_among(token_next(&text), "(")
                    and names_cuda_header(text)):
                return True
        previous, token[0] = token[0], token_next_whole(&text)
    return False


cdef int check_text(const char* text, unsigned language, bint trigraphs) noexcept nogil:
    cdef char* joined = text_join_lines(text, trigraphs)
    cdef const char* remedy = "put the file's text in the source"
    cdef Token token
    cdef int result = 0
    if joined == NULL:
        return fail_memory()
    if language == SKIFF_PORTABLE:
        remedy = ("put the file's text in the preamble. What <math.h> and <stdint.h> give is "
                  "there already")
    elif language == SKIFF_CUDA_C:
        remedy = "put the file's text in the source, or name a header of CUDA's as in <cuda_fp16.h>"
    if reads_file(joined, language, &token):
        result = fail(EINVAL, "a kernel cannot use %s%.*s, since the peer keeps what it has "
                      "compiled even if the file changes; %s",
                      <const char*>"" if token.start[0] == c'_' else <const char*>"#",
                      token.length, token.start, remedy)
    free(joined)
    return result


cdef int includes_check(const Kernel* kernel) noexcept nogil:
    cdef int trigraphs, result = 0
    if kernel.language in (SKIFF_PORTABLE, SKIFF_CUDA_C, SKIFF_OPENCL_C):
        for trigraphs in range(2):
            result = (result or check_text(kernel.preamble, kernel.language, trigraphs)
                      or check_text(kernel.code, kernel.language, trigraphs))
    return result
