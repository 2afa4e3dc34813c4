"""Parses a kernel's parameter list."""
from libc.errno cimport EINVAL
from libc.stdio cimport sprintf
from libc.stdlib cimport malloc
from libc.string cimport memset, strcmp, strncmp

from pyx.base.errors cimport fail, fail_memory
from pyx.fused.compile.lexer cimport token_among, token_is_name, token_next
from pyx.fused.kernels.kernel cimport Parameter
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_BFLOAT16, SKIFF_BYTES, SKIFF_CONST, SKIFF_INT16, SKIFF_INT32, SKIFF_INT64, SKIFF_INT8,
    SKIFF_MAX_PARAMETERS, SKIFF_POINTER, SKIFF_PORTABLE, SKIFF_UINT8,
)

cdef enum:
    MAX_WORD = 128
    MAX_STARS = 4
    WORDS_CAPACITY = SKIFF_MAX_PARAMETERS * (MAX_WORDS * (MAX_WORD + 1) + MAX_STARS + 2)
    MAX_QUOTED = 200

cdef struct Declaration:
    const char* text
    int text_length
    Token words[MAX_WORDS]
    int word_count
    int words_before_star
    int stars
    bint is_const


cdef unsigned named_type(Token word) noexcept nogil:
    cdef const char** names = [
        "", "int8_t", "int16_t", "int32_t", "int64_t ssize_t ptrdiff_t intptr_t", "uint8_t uchar",
        "uint16_t ushort", "uint32_t uint", "uint64_t ulong size_t uintptr_t", "float", "double",
        "half __half", "bfloat16 __nv_bfloat16 nv_bfloat16"]
    cdef unsigned type
    for type in range(SKIFF_BFLOAT16 + 1):
        if token_among(word, names[type]):
            return type
    return SKIFF_BYTES


cdef inline bint is_integer_word(Token word) noexcept nogil:
    return token_among(word, "signed unsigned char short int long")


cdef unsigned type_of(const Token* words, int count) noexcept nogil:
    cdef unsigned type = SKIFF_INT32
    cdef bint is_unsigned = False
    cdef unsigned sized
    cdef int at
    if count == 1 and not is_integer_word(words[0]):
        return named_type(words[0])
    for at in range(count):
        if not is_integer_word(words[at]):
            return SKIFF_BYTES
        is_unsigned |= token_among(words[at], "unsigned")
        if token_among(words[at], "char short long"):
            sized = (SKIFF_INT8 if token_among(words[at], "char")
                     else SKIFF_INT16 if token_among(words[at], "short") else SKIFF_INT64)
            if type != SKIFF_INT32 and not type == sized == SKIFF_INT64:
                return SKIFF_BYTES
            type = sized
    return type + (SKIFF_UINT8 - SKIFF_INT8) * is_unsigned


cdef int refuse(const Declaration* declaration, const char* problem) noexcept nogil:
    cdef int length = min(declaration.text_length, <int>MAX_QUOTED)
    while length > 0 and declaration.text[length] & 0xc0 == 0x80:  # not within a character
        length -= 1
    return fail(EINVAL, "the kernel's parameter '%.*s' %s", length, declaration.text, problem)


cdef int read_declaration(const char** text, Declaration* declaration, Token* end) noexcept nogil:
    """Reads up to a comma, a closing bracket or the text's end, which it leaves in `end`."""
    cdef Token token = token_next(text)
    cdef const char* problem = NULL
    memset(declaration, 0, sizeof(Declaration))
    declaration.text = token.start
    while token.length > 0 and not token_among(token, ", )"):
        if token_among(token, "const __constant constant CONSTANT"):
            declaration.is_const |= declaration.stars == 0
        elif token_among(token, "__local local __shared__"):
            problem = "is in local memory, which no argument can give; declare it in the body"
        elif token_among(token, "__global global GLOBAL restrict __restrict __restrict__ volatile "
                         "__private __grid_constant__"):
            pass
        elif token_among(token, "*") and declaration.stars < MAX_STARS:
            declaration.stars += 1
            declaration.words_before_star = declaration.word_count
        elif token_among(token, "[") and token_among(token_next(text), "]"):
            declaration.stars += 1
        elif (token_is_name(token) and token.length <= MAX_WORD
              and declaration.word_count < MAX_WORDS):
            declaration.words[declaration.word_count] = token
            declaration.word_count += 1
        elif problem == NULL:
            problem = "is not a type and a name, such as 'const float* x' or 'int n'"
        declaration.text_length = text[0] - declaration.text
        token = token_next(text)
    end[0] = token
    if problem == NULL and declaration.stars > MAX_STARS:
        problem = "has too many levels of pointers"
    return refuse(declaration, problem) if problem != NULL else 0


cdef int check_name(const Kernel* kernel, const Declaration* declaration,
                    const char* name) noexcept nogil:
    cdef unsigned at
    for at in range(kernel.parameter_count):
        if strcmp(kernel.parameters[at].name, name) == 0:
            return refuse(declaration, "has the name of an earlier one")
    if kernel.language == SKIFF_PORTABLE and (strcmp(name, "i") == 0 or strcmp(name, "keep") == 0
                                              or strncmp(name, "skiff_", 6) == 0):
        return refuse(declaration, "needs another name: in a portable kernel i is the index, keep "
                      "is the filter, and names that start with skiff_ are taken")
    return 0


cdef int add_parameter(Kernel* kernel, const Declaration* declaration,
                       char** cursor) noexcept nogil:
    cdef int at, last = declaration.word_count - 1
    cdef const Token* words = &declaration.words[0]
    if declaration.text_length == 0:
        return fail(EINVAL, "the kernel's parameters have a comma too many")
    if (last < 1 or is_integer_word(words[last]) or token_among(words[last], "float double void")
            or declaration.words_before_star not in (0, last)):
        return refuse(declaration, "needs a type and then a name, such as 'const float* x'")
    if kernel.parameter_count == SKIFF_MAX_PARAMETERS:
        return fail(EINVAL, "a kernel may have %d parameters; pass the rest in a window",
                    <int>SKIFF_MAX_PARAMETERS)
    cdef Parameter* parameter = &kernel.parameters[kernel.parameter_count]
    parameter.type = type_of(words, last) if declaration.stars < 2 else <unsigned>SKIFF_BYTES
    if declaration.stars > 0:
        parameter.flags = SKIFF_POINTER
        if declaration.is_const and declaration.stars == 1:
            parameter.flags |= SKIFF_CONST
    elif last == 1 and token_among(words[0], "bool"):
        parameter.type = SKIFF_UINT8
    elif parameter.type == SKIFF_BYTES:
        return refuse(declaration, "is neither a pointer nor a number of a type that Skiff knows, "
                      "such as int, uint64_t or float; spell out any typedef in the parameters")
    parameter.name, parameter.size = cursor[0], type_size(parameter.type)
    cursor[0] += sprintf(cursor[0], "%.*s", words[last].length, words[last].start) + 1
    parameter.spelling = cursor[0]
    for at in range(last):
        cursor[0] += sprintf(cursor[0], "%.*s ", words[at].length, words[at].start)
    cursor[0] += sprintf(cursor[0], "%.*s", <int>max(declaration.stars - 1, 0), b"****") + 1
    if check_name(kernel, declaration, parameter.name) < 0:
        return -EINVAL
    kernel.parameter_count += 1
    return 0


cdef int read_list(Kernel* kernel, const char* text, bint bracketed) noexcept nogil:
    cdef Declaration declaration
    cdef const char* rest = text
    cdef Token end = token_next(&rest)
    cdef char* cursor = <char*>malloc(WORDS_CAPACITY)
    if cursor == NULL:
        return fail_memory()
    kernel.words = cursor
    if token_among(end, "void"):
        end = token_next(&rest)
    cdef bint more = end.length > 0 and not token_among(end, ")")
    while more:
        if (read_declaration(&text, &declaration, &end) < 0
                or add_parameter(kernel, &declaration, &cursor) < 0):
            return -EINVAL
        more = token_among(end, ",")
    if (end.length > 0) != bracketed:
        return fail(EINVAL, "the brackets around the kernel's parameters do not match")
    return 0


cdef int parameters_parse(Kernel* kernel, const char* text) noexcept nogil:
    return read_list(kernel, text, False)


cdef int parameters_find(Kernel* kernel) noexcept nogil:
    cdef const char* text = kernel.code
    cdef Token token = token_next(&text)
    cdef bint declaring = False  # `void` has come since the last statement or block
    cdef bint named = False
    while token.length > 0:
        if named and token_among(token, "("):
            return read_list(kernel, text, True)
        named = declaring and token_among(token, kernel.name)
        declaring = token_among(token, "void") or (declaring and not token_among(token, "; { } ="))
        token = token_next(&text)
    return fail(EINVAL, "the source declares no kernel 'void %s(...)'; check the name, or give the "
                "parameters if a macro declares it", kernel.name)


cdef int parameters_check_body(const char* body) noexcept nogil:
    cdef Token token = token_next(&body)
    cdef bint after_type = False
    cdef bint in_members = False
    while token.length > 0:
        if after_type and not in_members and token_among(token, "i keep"):
            return fail(EINVAL, "the kernel's body declares '%.*s', which it already has: it runs "
                        "once for each element i, and a filter assigns keep; remove the "
                        "declaration, or choose another name", token.length, token.start)
        after_type = type_of(&token, 1) != SKIFF_BYTES or token_among(token, "bool _Bool auto")
        in_members = token_among(token, "struct union") or (in_members
                                                            and not token_among(token, "} ="))
        token = token_next(&body)
    return 0
