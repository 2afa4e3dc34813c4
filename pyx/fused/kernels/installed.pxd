# The functions that this process has given to skiff_install.
from libc.stdint cimport int64_t, uint64_t

from pyx.fused.kernels.kernel cimport Kernel

# Fails unless a function is installed with the kernel's name and parameters.
cdef extern int installed_check(const Kernel* kernel) noexcept nogil
# Gives the number of elements that it kept.
cdef extern int64_t installed_call(const Kernel* kernel, void** arguments, uint64_t first,
                                   uint64_t count) noexcept nogil
