from pyx.fused.kernels.kernel cimport Kernel

# EINVAL if its source reads a file, whose changes the cache of compiled kernels would not notice.
cdef extern int includes_check(const Kernel* kernel) noexcept nogil
