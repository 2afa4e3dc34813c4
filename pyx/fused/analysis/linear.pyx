"""Evaluates a kernel's integer expressions as linear functions of i, given a call's arguments."""
from libc.math cimport fabs, ldexp
from libc.stdint cimport INT32_MAX, uint64_t
from libc.stdlib cimport strtoull
from libc.string cimport strspn

from pyx.fused.analysis.variables cimport end_of_value, integer_type
from pyx.fused.compile.lexer cimport Token, token_among
from pyx.fused.compile.macros cimport token_at
from pyx.fused.kernels.kernel cimport Parameter
from pyx.fused.ops.builtin cimport type_is_real, type_is_signed_integer, type_size
from pyx.includes.api cimport SKIFF_BYTES, SKIFF_POINTER

cdef enum:
    MAX_STEPS = 1000
    MAX_SLOPE = 1 << 16

cdef const double MAX_NUMBER = 1e18


cdef inline Linear unknown() noexcept nogil:
    return Linear(False, 0, 0, False, False)


cdef Linear parameter_value(const Parameter* parameter, skiff_scalar value) noexcept nogil:
    if (not parameter.is_invariant or parameter.flags & SKIFF_POINTER
            or type_is_real(parameter.type)):
        return unknown()
    cdef int unused = 64 - 8 * type_size(parameter.type)
    cdef bint is_signed = type_is_signed_integer(parameter.type)
    cdef int64_t number = (<int64_t>(value.u64 << unused) >> unused if is_signed
                           else <int64_t>(value.u64 << unused >> unused))
    return Linear((is_signed or number >= 0) and fabs(<double>number) < MAX_NUMBER, 0, number,
                  not is_signed, unused == 0)


cdef Linear word_value(const Facts* facts, Token word) noexcept nogil:
    cdef char* end
    cdef unsigned at
    if token_among(word, "i"):
        return Linear(True, facts.element < 0, max(facts.element, 0), False, True)
    for at in range(facts.kernel.parameter_count):
        if token_among(word, facts.kernel.parameters[at].name):
            return parameter_value(&facts.kernel.parameters[at], facts.values[at])
    if not c'0' <= word.start[0] <= c'9':
        return unknown()
    cdef uint64_t number = strtoull(word.start, &end, 0)
    cdef size_t suffix = strspn(end, "uUlL")
    return Linear(end + suffix == word.start + word.length and number < MAX_NUMBER, 0, number,
                  number > INT32_MAX or strspn(end, "lL") < suffix, strspn(end, "uU") < suffix)


cdef bint are_comparable(Linear left, Linear right) noexcept nogil:
    """False also if C would convert a negative operand to unsigned."""
    return left.known and right.known and not (
        (left.is_unsigned or right.is_unsigned) and min(left.offset, right.offset) < 0)


cdef inline double highest(const Facts* facts, Linear value) noexcept nogil:
    return value.offset + <double>value.slope * (facts.count - 1)


cdef Linear convert(const Facts* facts, Linear value, unsigned type) noexcept nogil:
    """It stays known only if the type holds it for every i."""
    cdef bint is_signed = type_is_signed_integer(type)
    cdef double above = ldexp(1, 8 * <int>type_size(type) - is_signed)
    return Linear(value.known and type != SKIFF_BYTES and highest(facts, value) < above
                  and value.offset >= (-above if is_signed else 0),
                  value.slope, value.offset, not is_signed, type_size(type) == 8)


cdef Linear combine(const Facts* facts, Linear left, char sign, Linear right) noexcept nogil:
    cdef Linear value = Linear(True, left.slope + right.slope, 0,
                               left.is_unsigned or right.is_unsigned, left.is_wide or right.is_wide)
    if not are_comparable(left, right):
        return unknown()
    if sign == c'+':
        value.offset = left.offset + right.offset
    elif sign == c'-' and right.slope == 0:
        value.offset = left.offset - right.offset
    elif sign == c'/' and value.slope == 0 and right.offset != 0:
        value.offset = left.offset // right.offset
    elif (sign == c'*' and not (left.slope and right.slope)
          and (fabs(<double>left.offset) + left.slope) * (fabs(<double>right.offset) + right.slope)
          < MAX_NUMBER):
        value.slope = left.slope * right.offset + right.slope * left.offset
        value.offset = left.offset * right.offset
    else:
        return unknown()
    value.known = (0 <= value.slope <= MAX_SLOPE and not (value.is_unsigned and value.offset < 0)
                   and (fabs(<double>value.offset) < MAX_NUMBER if value.is_wide
                        else -INT32_MAX < value.offset and highest(facts, value) < INT32_MAX))
    return value


cdef Linear evaluate(const Facts* facts, int start, int end, int depth, int* steps) noexcept nogil:
    cdef const Source* source = &facts.kernel.source
    cdef int following, at
    steps[0] += 1
    if start >= end or depth == MAX_DEPTH or steps[0] > MAX_STEPS:
        return unknown()
    if end == start + 1 and source.words.at[start].to_value != 0:
        at = start + source.words.at[start].to_value
        return convert(facts, evaluate(facts, at + 1, end_of_value(source, at), depth + 1, steps),
                       source.words.at[at].type)
    if end == start + 1:
        return word_value(facts, token_at(source, start))
    if is_grouped(source, start, end):
        return evaluate(facts, start + 1, end - 1, depth + 1, steps)
    cdef const char* operators = "+ -"
    if find(source, start, end, operators) == end:
        operators = "* /"
    at = find(source, start, end, operators)
    if at == end and is_among(source, start, "("):
        at = step_over(source, start)
        return convert(facts, evaluate(facts, at, end, depth + 1, steps),
                       integer_type(source, start + 1, at - 1))
    cdef Linear value = evaluate(facts, start, at, depth + 1, steps) if at < end else unknown()
    while at < end and value.known:
        following = find(source, at + 1, end, operators)
        value = combine(facts, value, token_at(source, at).start[0],
                        evaluate(facts, at + 1, following, depth + 1, steps))
        at = following
    return value


cdef Linear linear_value(const Facts* facts, int start, int end) noexcept nogil:
    cdef int steps = 0
    return evaluate(facts, start, end, 0, &steps)
