# A portable kernel's preamble and body as a list of tokens, with its macros expanded.
from libc.string cimport memcmp

from pyx.fused.compile.lexer cimport Token, token_among

# A token, with what the analysis has found out about it. The to_ fields are distances in tokens.
cdef struct Word:
    Token token
    int to_partner  # from a bracket to the one that matches it; else 0
    int to_value  # from an integer variable that never changes to the `=` of its declaration
    bint starts_line
    unsigned char type  # at that `=`, the variable's
    unsigned char indexed  # 1 plus the parameter's number, if element i of it is used here

cdef struct Words:
    Word* at
    int count
    int capacity

cdef struct Source:
    Words words
    int body  # the index of the body's opening brace; the body runs to the end
    bint uncertain  # the compiler may see other tokens: all branches of an #if are here
    char* texts[2]  # the preamble and the body, which the tokens point into

# The caller frees the source even if this fails.
cdef extern int source_read(Source* source, const char* preamble, const char* body) noexcept nogil
# The index of the preamble's next definition of the function from `at` on, or else `source.body`.
# `at` must be outside brackets.
cdef extern int find_function(const Source* source, Token name, int at) noexcept nogil
cdef extern void source_drop_preamble(Source* source) noexcept nogil
cdef extern void source_free(Source* source) noexcept nogil


cdef inline Token token_at(const Source* source, int at) noexcept nogil:
    return source.words.at[at].token if 0 <= at < source.words.count else Token("", 0)


cdef inline bint is_among(const Source* source, int at, const char* words) noexcept nogil:
    return token_among(token_at(source, at), words)


cdef inline int partner_of(const Source* source, int at) noexcept nogil:
    return at + source.words.at[at].to_partner if 0 <= at < source.words.count else at


cdef inline int step_over(const Source* source, int at) noexcept nogil:
    """The next token, or the next after the brackets that open here."""
    return max(partner_of(source, at), at) + 1


cdef inline bint is_assignment(const Source* source, int at) noexcept nogil:
    return is_among(source, at, "= += -= *= /= %= &= |= ^= <<= >>=")


cdef inline bint tokens_equal(Token one, Token other) noexcept nogil:
    return one.length == other.length and memcmp(one.start, other.start, one.length) == 0
