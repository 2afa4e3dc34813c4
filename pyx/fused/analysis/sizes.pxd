from libc.stdint cimport uint64_t

from pyx.fused.compile.macros cimport Source

# The size of the type that the tokens from `start` up to `end` name: a number, or a struct or a
# typedef of the preamble. It is never too large. 0 if Skiff cannot tell.
cdef extern uint64_t size_of_type(const Source* source, int start, int end) noexcept nogil
# The same for a pointer parameter's spelling.
cdef extern uint64_t size_of_spelling(const Source* source, const char* spelling) noexcept nogil
