from pyx.engine.core.types cimport Endpoint
from pyx.fused.kernels.kernel cimport Kernel

# With the endpoint locked. Its blocking thread may call slot_kernel without the lock.
cdef extern int handle_define(Endpoint* ep) noexcept nogil
cdef extern int slot_kernel(const Endpoint* ep, unsigned slot, Kernel** kernel) noexcept nogil
cdef extern void kernels_clear(Endpoint* ep) noexcept nogil
