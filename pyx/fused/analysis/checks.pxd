from pyx.fused.compile.macros cimport Source
from pyx.fused.kernels.kernel cimport Kernel

# EINVAL if an argument of min, max or abs changes something, which it would then do twice.
cdef extern int effects_check(const Source* source) noexcept nogil
# EINVAL if its source reads a file, whose changes the cache of compiled kernels would not notice.
cdef extern int includes_check(const Kernel* kernel) noexcept nogil
