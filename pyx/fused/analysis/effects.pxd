from pyx.fused.compile.macros cimport Source

# EINVAL if an argument of min, max or abs changes something, which it would then do twice.
cdef extern int effects_check(const Source* source) noexcept nogil
