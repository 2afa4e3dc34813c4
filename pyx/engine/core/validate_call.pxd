from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport WindowInfo, WindowTable
from pyx.engine.core.wire cimport Call, Frame
from pyx.fused.kernels.kernel cimport Kernel
from pyx.includes.api cimport SKIFF_MAX_NAME

cdef enum:
    LABEL_SIZE = SKIFF_MAX_NAME + 2

# A call, as either side sees it.
cdef struct Usage:
    const Kernel* kernel
    const Call* call
    const uint64_t* arguments
    const WindowTable* windows
    bint are_ours  # they are Windows, and not Remotes
    const WindowInfo* subject  # the window of a write or a read, and NULL for a launch
    uint64_t elements  # of that write or read

# What a message calls it after the word "window". `label` has LABEL_SIZE bytes.
cdef extern const char* window_label(const WindowInfo* window, char* label) noexcept nogil
cdef extern int check_piecewise(const Kernel* kernel, unsigned kind) noexcept nogil
cdef extern int check_conversion(const Frame* request, unsigned local_type,
                                 const Kernel* kernel) noexcept nogil
cdef extern int check_arguments(const Usage* usage) noexcept nogil
# For a launch with no count: the elements from its first pointer to the end of that window.
cdef extern uint64_t default_count(const Usage* usage) noexcept nogil
