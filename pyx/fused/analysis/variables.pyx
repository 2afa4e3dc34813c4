"""Finds where a portable kernel uses a name, and which of its variables never change."""
from libc.stdint cimport int64_t

from pyx.fused.compile.lexer cimport token_is_name
from pyx.fused.compile.macros cimport (
    is_among, is_assignment, partner_of, step_over, token_at, tokens_equal,
)
from pyx.fused.compile.parameters cimport MAX_WORDS, type_of
from pyx.fused.ops.builtin cimport type_is_real
from pyx.includes.api cimport SKIFF_BYTES

cdef enum:
    MAX_SEARCHED = 1 << 21  # tokens, for all variables together


cdef bint is_operand(const Source* source, int at) noexcept nogil:
    """Whether it is a name or a number, and so neither an operator nor a word that starts one."""
    cdef Token token = token_at(source, at)
    return ((token_is_name(token) or c'0' <= token.start[0] <= c'9')
            and not is_among(source, at, "return else do case"))


cdef bint takes_address(const Source* source, int at) noexcept nogil:
    if is_among(source, at - 1, ")"):
        return is_among(source, at, "&") and is_among(source, at - 2, "*")  # after a cast
    return is_among(source, at, "&") and not (is_operand(source, at - 1)
                                              or is_among(source, at - 1, "] ++ --"))


cdef bint groups(const Source* source, int at, int close) noexcept nogil:
    return (is_among(source, at, "(") and partner_of(source, at) == close
            and not is_operand(source, at - 1))


cdef int find_name(const Source* source, Token name, int at, int end) noexcept nogil:
    """The next place where it is evaluated, or `end`."""
    while at < end:
        if is_among(source, at, "sizeof typeof __typeof__"):
            at = step_over(source, at + 1 + is_among(source, at + 1, "*"))
        elif is_among(source, at, "{") and (is_among(source, at - 1, "struct union")
                                            or is_among(source, at - 2, "struct union")):
            at = step_over(source, at)
        elif not tokens_equal(token_at(source, at), name) or is_among(source, at - 1, ". ->"):
            at += 1
        else:
            return at
    return end


cdef bint may_change(const Source* source, Token name, int at, int end,
                     bint by_any_means) noexcept nogil:
    cdef int before, after
    at = find_name(source, name, at, end)
    while at < end:
        before, after = at - 1, at + 1
        while groups(source, before, after):
            before, after = before - 1, after + 1
        if (is_assignment(source, after) or is_among(source, after, "++ --")
                or is_among(source, before, "++ --")
                or by_any_means and (takes_address(source, before) or is_operand(source, at - 1))):
            return True
        at = find_name(source, name, at + 1, end)
    return False


cdef unsigned integer_type(const Source* source, int at, int end) noexcept nogil:
    cdef Token words[MAX_WORDS]
    cdef int count = 0
    while at < end and count < MAX_WORDS:
        words[count] = token_at(source, at)
        count += not is_among(source, at, "const")
        at += 1
    cdef unsigned type = type_of(words, count) if count > 0 and at == end else SKIFF_BYTES
    return SKIFF_BYTES if type_is_real(type) else type


cdef int end_of_value(const Source* source, int at) noexcept nogil:
    while at < source.words.count and not is_among(source, at, ", ; ) }"):
        at = step_over(source, at)
    return at


cdef int record_variable(Source* source, int declared, unsigned type) noexcept nogil:
    """Links the uses of a local that never changes to its value. Returns the tokens searched."""
    cdef Token name = token_at(source, declared)
    cdef int at = end_of_value(source, declared)
    cdef int end = at
    while end < source.words.count and not is_among(source, end, "}"):
        end = step_over(source, end)
    if end < source.words.count and not may_change(source, name, at, end, True):
        source.words.at[declared + 1].type = type
        at = find_name(source, name, at, end)
        while at < end:
            source.words.at[at].to_value = declared + 1 - at
            at = find_name(source, name, at + 1, end)
    return end - declared


cdef int64_t record_declaration(Source* source, int start, int64_t budget) noexcept nogil:
    """For a statement that may be a declaration. Returns what is left of the budget."""
    cdef int at = start
    while token_is_name(token_at(source, at)) and token_is_name(token_at(source, at + 1)):
        at += 1
    cdef unsigned type = integer_type(source, start, at)
    while type != SKIFF_BYTES and budget > 0:
        if is_among(source, at + 1, "="):
            budget -= record_variable(source, at, type)
        at = end_of_value(source, at) + 1
        if not is_among(source, at - 1, ","):
            break
    return budget


cdef void variables_find(Source* source) noexcept nogil:
    cdef int64_t budget = 0 if source.uncertain else MAX_SEARCHED
    cdef int at
    for at in range(source.words.count):
        if is_among(source, at, "{ } ;"):
            budget = record_declaration(source, at + 1, budget)
