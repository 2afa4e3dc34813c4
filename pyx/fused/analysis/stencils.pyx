"""Detects an in-place stencil: a launch whose result depends on the order of its elements.

It tries elements in the middle, and reports only a pair that collides. So a red-black update, or a
sum of one half of a window into the other, passes. So does an index that does not move with i, such
as a pivot's: its element often stores the value that it had.
"""
from libc.string cimport strlen

from pyx.fused.analysis.conditions cimport is_always_reached
from pyx.fused.analysis.linear cimport Facts, Linear, linear_value
from pyx.fused.analysis.variables cimport find_name, takes_address
from pyx.fused.compile.lexer cimport Token
from pyx.fused.compile.macros cimport Source, is_among, is_assignment, partner_of, step_over

cdef enum:
    MAX_WALKS = 16  # through the body, for an element: each call pays for them


cdef int find_subscript(const Kernel* kernel, unsigned number, int at) noexcept nogil:
    """The next x of an x[...] whose element is used, or the source's end."""
    cdef const Source* source = &kernel.source
    cdef const char* name = kernel.parameters[number].name
    cdef int end = source.words.count
    while True:
        at = find_name(source, Token(name, strlen(name)), at + 1, end)
        if at == end or (is_among(source, at + 1, "[") and not takes_address(source, at - 1)):
            return at


cdef bint stores(Facts facts, unsigned written, int64_t element, int* walks) noexcept nogil:
    cdef const Source* source = &facts.kernel.source
    cdef int at = find_subscript(facts.kernel, written, source.body)
    facts.element = element
    while at < source.words.count and walks[0] < MAX_WALKS:
        if source.words.at[at].indexed and is_assignment(source, step_over(source, at + 1)):
            walks[0] += 1
            if is_always_reached(&facts, at):
                return True
        at = find_subscript(facts.kernel, written, at)
    return False


cdef bint collides(Facts facts, unsigned written, unsigned read, int64_t distance) noexcept nogil:
    cdef const Source* source = &facts.kernel.source
    cdef int walks = 0, at = find_subscript(facts.kernel, read, source.body)
    cdef Facts for_all = Facts(facts.kernel, facts.values, facts.count, -1)
    cdef Linear index
    cdef int64_t other
    while at < source.words.count and walks < MAX_WALKS:
        index = linear_value(&for_all, at + 2, partner_of(source, at + 1))
        other = index.slope * facts.element + index.offset + distance if index.known else -1
        if (index.slope > 0 and other != facts.element and 0 <= other < facts.count
                and not is_among(source, step_over(source, at + 1), "= . [")):
            walks += 1
            if is_always_reached(&facts, at) and stores(facts, written, other, &walks):
                return True
        at = find_subscript(facts.kernel, read, at)
    return False


cdef bint stencil_is_in_place(const Kernel* kernel, unsigned written, unsigned read,
                              int64_t distance, const skiff_scalar* values,
                              uint64_t count) noexcept nogil:
    if not (1 < count < 1ULL << 44 and kernel.parameters[written].is_invariant
            and kernel.parameters[read].is_invariant):
        return False
    return (collides(Facts(kernel, values, count, count // 2), written, read, distance)
            or collides(Facts(kernel, values, count, count // 2 - 1), written, read, distance))
