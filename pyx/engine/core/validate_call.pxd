# Checks of a kernel's call. Those with a KernelUse need the lock that guards its window table.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport WindowInfo, WindowTable
from pyx.engine.core.wire cimport Call, Frame
from pyx.fused.kernels.kernel cimport Kernel

# A kernel's call and the windows that it may use, as either side sees them.
cdef struct KernelUse:
    const Kernel* kernel
    const Call* call
    const uint64_t* arguments
    const WindowTable* windows
    const WindowInfo* transfer_window  # of a write or a read; NULL for a launch
    uint64_t elements  # of that write or read

# Whether the kernel can run on the pieces of a write or a read.
cdef extern int check_piecewise(const Kernel* kernel, unsigned kind) noexcept nogil

# Whether the request's two element types suit the kernel, or a widening if that is NULL.
cdef extern int check_conversion(const Frame* request, unsigned local_type,
                                 const Kernel* kernel) noexcept nogil

# Checks each pointer argument's window, access, type, device and length.
cdef extern int check_arguments(const KernelUse* usage) noexcept nogil

# For a launch with no count: the elements from its first pointer to the end of that window.
cdef extern uint64_t default_count(const KernelUse* usage) noexcept nogil
