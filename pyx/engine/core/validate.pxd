# Checks of a request. Only those with a KernelUse need a lock: the one that guards its table.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport WindowInfo, WindowTable
from pyx.engine.core.wire cimport Call, Frame
from pyx.fused.kernels.kernel cimport Kernel
from pyx.includes.api cimport (
    SKIFF_MAX_NAME, SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_WRITE,
)
from pyx.memory.layout cimport Layout

cdef enum:
    LABEL_SIZE = SKIFF_MAX_NAME + 2

# Checks range, access and element type. `window` may be NULL, and then it fails.
cdef extern int check_request(const WindowInfo* window, const Frame* request,
                              Layout* layout) noexcept nogil

# Whether an array of this shape has exactly `length` bytes.
cdef extern bint shape_fits(const uint64_t* shape, unsigned ndim, uint64_t itemsize,
                            uint64_t length) noexcept nogil

# For a shape that fits: whether the strides put its elements side by side, in any order of axes.
cdef extern bint strides_are_dense(const uint64_t* shape, const int64_t* strides, unsigned ndim,
                                   uint64_t itemsize, uint64_t length) noexcept nogil

# A WindowInfo's `type` for a dtype.
cdef extern int type_from_dtype(const char* dtype) noexcept nogil

# Writes a WindowInfo's `device` as text, such as cuda:0, in SKIFF_MAX_DEVICE bytes.
cdef extern const char* device_code_name(unsigned code, char* name) noexcept nogil
# Names a window in a message, after the word "window". `label` has LABEL_SIZE bytes.
cdef extern const char* window_label(const WindowInfo* window, char* label) noexcept nogil
cdef extern int fail_window_closed() noexcept nogil


cdef inline bint allows_copy(const WindowInfo* window, unsigned kind, uint64_t offset,
                             uint64_t length) noexcept nogil:
    """Whether check_request would pass a plain, contiguous read or write. False for other kinds."""
    cdef unsigned needed = (SKIFF_READABLE if kind == SKIFF_READ else
                            SKIFF_WRITABLE if kind == SKIFF_WRITE else 0)
    return (window != NULL and window.access & needed and offset - window.offset <= window.length
            and length <= window.length - (offset - window.offset))

# A kernel's call and the windows that it may use, as either side sees them.
cdef struct KernelUse:
    const Kernel* kernel
    const Call* call
    const uint64_t* arguments
    const WindowTable* windows
    const WindowInfo* transfer_window  # of a write or a read; NULL for a launch
    uint64_t elements  # of that write or read
    uint64_t positions  # the elements of its window

# Whether the kernel can run on the pieces of a write or a read.
cdef extern int check_piecewise(const Kernel* kernel, unsigned kind) noexcept nogil

# Whether the request's two element types suit the kernel, or a conversion if that is NULL.
cdef extern int check_conversion(const Frame* request, unsigned local_type,
                                 const Kernel* kernel) noexcept nogil

# Checks each pointer argument's window, access, type, device and length.
cdef extern int check_arguments(const KernelUse* usage) noexcept nogil

# For a launch with no count: the elements from its first pointer to the end of that window.
cdef extern uint64_t default_count(const KernelUse* usage) noexcept nogil
