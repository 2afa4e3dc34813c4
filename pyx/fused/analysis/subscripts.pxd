from pyx.fused.kernels.kernel cimport Kernel

# Notes how a portable kernel uses its parameters, in them and in its source.
cdef extern int subscripts_find(Kernel* kernel) noexcept nogil
