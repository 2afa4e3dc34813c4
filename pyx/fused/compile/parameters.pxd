from pyx.fused.compile.lexer cimport Token
from pyx.fused.kernels.kernel cimport Kernel

cdef enum:
    MAX_WORDS = 6  # of a type, and the name

# The skiff_type that the words name, or SKIFF_BYTES if it is no number's.
cdef extern unsigned type_of(const Token* words, int count) noexcept nogil

# Both fill in the kernel's parameters and `words`, or give EINVAL.
cdef extern int parameters_parse(Kernel* kernel, const char* text) noexcept nogil
# From the declaration of the kernel's function in its code.
cdef extern int parameters_find(Kernel* kernel) noexcept nogil
# EINVAL if a portable body hides one of the two parameters that Skiff adds, i and keep.
cdef extern int parameters_check_body(const char* body) noexcept nogil
