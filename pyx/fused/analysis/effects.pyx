"""Keeps side effects out of the macros that evaluate an argument twice."""
from libc.errno cimport EINVAL

from pyx.base.errors cimport fail
from pyx.fused.compile.lexer cimport Token
from pyx.fused.compile.macros cimport (
    find_function, is_among, is_assignment, partner_of, step_over, token_at,
)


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
