from pyx.fused.kernels.kernel cimport Kernel

# Records how a portable kernel uses each parameter, in the Parameter and in the source's tokens.
cdef extern int subscripts_find(Kernel* kernel) noexcept nogil
