from pyx.fused.compile.lexer cimport Token
from pyx.fused.compile.macros cimport Source

# Fills in `to_value` and `type` in the source's words.
cdef extern void variables_find(Source* source) noexcept nogil
cdef extern bint is_operand(const Source* source, int at) noexcept nogil
cdef extern bint takes_address(const Source* source, int at) noexcept nogil
# Whether the bracket at `at` only groups what lies between it and `close`, and is not a call's.
cdef extern bint groups(const Source* source, int at, int close) noexcept nogil
cdef extern int find_name(const Source* source, Token name, int at, int end) noexcept nogil
# Whether it is assigned from `at` up to `end`. With `by_any_means`, a declaration of the name or
# taking its address counts too.
cdef extern bint may_change(const Source* source, Token name, int at, int end,
                            bint by_any_means) noexcept nogil
# The integer skiff_type that the tokens from `at` up to `end` name; else SKIFF_BYTES.
cdef extern unsigned integer_type(const Source* source, int at, int end) noexcept nogil
# Where the value that starts at `at` ends, in a declaration or among a call's arguments.
cdef extern int end_of_value(const Source* source, int at) noexcept nogil
