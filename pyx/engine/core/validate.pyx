"""The rules for using a window and calling a kernel, which initiator and target both apply."""
from libc.errno cimport EINVAL, ENXIO, EPERM, EPROTOTYPE, ESTALE
from libc.stdint cimport UINT64_MAX, int64_t
from libc.stdio cimport snprintf
from libc.string cimport strcmp, strcpy

from pyx.base.errors cimport fail, last_error
from pyx.engine.core.types cimport UNTYPED, RemoteWindow, Window
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport FRAME_CALL
from pyx.fused.analysis.conditions cimport conditions_bound
from pyx.fused.analysis.stencils cimport stencil_is_in_place
from pyx.fused.kernels.kernel cimport Parameter
from pyx.fused.ops.builtin cimport (
    op_is_fused, type_is_convertible, type_is_float8, type_name, type_size,
)
from pyx.includes.api cimport (
    SKIFF_BYTES, SKIFF_COMPARE_SWAP, SKIFF_CONST, SKIFF_COPY, SKIFF_CUDA, SKIFF_FETCH_ADD,
    SKIFF_INSTALLED, SKIFF_MAX, SKIFF_MAX_DEVICE, SKIFF_MAX_PARAMETERS, SKIFF_MIN, SKIFF_NOTIFY,
    SKIFF_POINTER, SKIFF_PORTABLE, SKIFF_REDUCE, SKIFF_SCALED, SKIFF_SIGNAL, skiff_scalar,
)
from pyx.memory.span cimport Extent, Span, span_measure


cdef int check_range(const WindowInfo* window, const Frame* request, Layout* layout) noexcept nogil:
    cdef Span span = Span(NULL, request.length, layout, NULL, NULL, 0, 0)
    cdef Extent reach
    cdef int result = span_measure(&span, &reach)
    if result < 0:
        return result
    cdef int64_t start = request.offset - window.offset
    if start < 0 or reach.low < -start or reach.high > <int64_t>window.length - start:
        return fail(ENXIO, "the range from byte %ld to %ld is outside its %lu bytes",
                    start + reach.low, start + reach.high, window.length)
    return 0


cdef int check_permission(const WindowInfo* window, const Frame* request) noexcept nogil:
    cdef unsigned kind = request.kind
    cdef unsigned needed = SKIFF_READABLE | SKIFF_WRITABLE
    if kind == SKIFF_WRITE and request.length == 0 and request.flags & SKIFF_NOTIFY:
        needed = 0  # a reader may say that it has finished
    elif kind == SKIFF_WRITE or kind == SKIFF_SIGNAL:
        needed = SKIFF_WRITABLE
    elif kind == SKIFF_READ or kind == SKIFF_REDUCE:
        needed = SKIFF_READABLE
    cdef unsigned lacking = needed & ~window.access
    if lacking & SKIFF_WRITABLE:
        return fail(EPERM, "it is read-only; its owner must register it with write access ('rw')")
    if lacking:
        return fail(EPERM, "it is write-only; its owner must register it with read access ('rw')")
    return 0


cdef const char* window_label(const WindowInfo* window, char* label) noexcept nogil:
    if window.name[0]:
        snprintf(label, LABEL_SIZE, "'%s'", window.name)
    else:
        snprintf(label, LABEL_SIZE, "at offset %#lx", window.offset)
    return label


cdef int check_elements(const WindowInfo* window, const Frame* request,
                        const Layout* layout) noexcept nogil:
    cdef size_t size = type_size(request.type)
    cdef bint atomic = request.kind in (SKIFF_FETCH_ADD, SKIFF_COMPARE_SWAP)
    if size == 0 or not (atomic or op_is_fused(request.op)
                         or (request.op == SKIFF_COPY and request.flags & FRAME_CALL)):
        return fail(EINVAL, "the transfer needs a known op and element type")
    if type_is_float8(request.type) and (atomic or request.op != SKIFF_COPY):
        return fail(EPROTOTYPE, "%s can be converted, but has no operations",
                    type_name(request.type))
    if window.type != UNTYPED and window.type != request.type:
        return fail(EPROTOTYPE, "its elements are not %s", type_name(request.type))
    if request.length % size != 0 or (layout != NULL and layout.block % size != 0):
        return fail(EINVAL, "the blocks are not whole %s elements", type_name(request.type))
    if request.kind == SKIFF_REDUCE and not request.length and request.op in (SKIFF_MIN, SKIFF_MAX):
        return fail(EINVAL, "an empty range has no minimum or maximum")
    if atomic and (request.length != size or layout != NULL):
        return fail(EINVAL, "an atomic operation works on exactly one element")
    return 0


cdef int check_operation(const WindowInfo* window, const Frame* request,
                         const Layout* layout) noexcept nogil:
    cdef unsigned kind = request.kind
    if kind == SKIFF_SIGNAL and (request.length != 8 or layout != NULL):
        return fail(EINVAL, "a signal is 8 contiguous bytes")
    if kind in (SKIFF_READ, SKIFF_SIGNAL) or (kind == SKIFF_WRITE and request.op == SKIFF_COPY):
        if request.op != SKIFF_COPY or request.flags & SKIFF_SCALED:
            return fail(EINVAL, "only a write or a reduction takes an op, and a scale needs one")
        if not request.flags & FRAME_CALL:
            return 0
    return check_elements(window, request, layout)


cdef int check_request(const WindowInfo* window, const Frame* request,
                       Layout* layout) noexcept nogil:
    cdef char label[LABEL_SIZE]
    if window == NULL:
        return fail(ENXIO, "the peer has no window at offset %#lx", request.offset)
    cdef int result = (check_range(window, request, layout) or check_permission(window, request)
                       or check_operation(window, request, layout))
    if result == 0:
        return 0
    return fail(-result, "window %s: %s", window_label(window, label), last_error())


cdef bint shape_fits(const uint64_t* shape, unsigned ndim, uint64_t itemsize,
                     uint64_t length) noexcept nogil:
    cdef unsigned axis
    cdef bint empty = itemsize == 0
    cdef bint exact = not empty and length % itemsize == 0
    cdef uint64_t elements = length // itemsize if exact else 0
    for axis in range(ndim):
        empty |= shape[axis] == 0
        exact = exact and not empty and elements % shape[axis] == 0
        if exact:
            elements //= shape[axis]
    return length == 0 if empty else exact and elements == 1


cdef bint strides_are_dense(const uint64_t* shape, const int64_t* strides, unsigned ndim,
                            uint64_t itemsize, uint64_t length) noexcept nogil:
    cdef uint64_t covered = itemsize
    cdef unsigned axis = 0
    while axis < ndim and length > 0:
        if shape[axis] > 1 and <uint64_t>strides[axis] == covered:
            covered, axis = covered * shape[axis], 0
            if covered >= length:
                break
        else:
            axis += 1
    return covered == length or length == 0


cdef int type_from_dtype(const char* dtype) noexcept nogil:
    cdef unsigned type = SKIFF_BYTES + 1
    if dtype[0] == 0:
        return UNTYPED
    while type_name(type) != NULL:
        if strcmp(type_name(type), dtype) == 0:
            return type
        type += 1
    return SKIFF_BYTES


cdef const char* device_code_name(unsigned code, char* name) noexcept nogil:
    if code == 0:
        return strcpy(name, "cpu")
    cdef const char* kind = "cuda" if code >> 16 == SKIFF_CUDA else "opencl"
    snprintf(name, SKIFF_MAX_DEVICE, "%s:%u", kind, code & 0xffff)
    return name


cdef int fail_window_closed() noexcept nogil:
    return fail(ESTALE, "the peer closed the window before the transfer had ended")


cdef int check_piecewise(const Kernel* kernel, unsigned kind) noexcept nogil:
    cdef const Parameter* target = &kernel.parameters[0]
    cdef const Parameter* source = &kernel.parameters[1]
    if kernel.language != SKIFF_PORTABLE and kernel.language != SKIFF_INSTALLED:
        return fail(EINVAL, "a whole kernel cannot run on the pieces of a transfer; launch it by "
                    "itself, or in a chain")
    if (kernel.parameter_count < 2 or target.flags != SKIFF_POINTER
            or not source.flags & SKIFF_POINTER
            or target.type == SKIFF_BYTES or source.type == SKIFF_BYTES):
        return fail(EINVAL, "in a transfer, a kernel's first two parameters must point to numbers: "
                    "the destination and the source, as in 'float* dst, const float* src'")
    if kind == SKIFF_READ and not source.flags & SKIFF_CONST:
        return fail(EINVAL, "a read must not change the window; declare '%s' const", source.name)
    if kind == SKIFF_WRITE and kernel.filters and kernel.language == SKIFF_PORTABLE:
        return fail(EINVAL, "only a read can filter; in a write, leave '%s[i]' alone in place of "
                    "setting keep", target.name)
    cdef const char* name = target.name if target.uses_others else source.name
    if target.uses_others or source.uses_others:
        return fail(EINVAL, "a write or a read runs a kernel on one piece at a time, so it may use "
                    "'%s' only as %s[i]. Give a helper &%s[i], or the pointer and an unchanged i. "
                    "To reach other elements, launch the kernel on whole windows",
                    name, name, name)
    return 0


cdef int check_conversion(const Frame* request, unsigned local_type,
                          const Kernel* kernel) noexcept nogil:
    cdef bint reading = request.kind == SKIFF_READ
    if kernel == NULL:
        if local_type and not (type_is_convertible(request.type) and type_is_convertible(local_type)
                               and local_type != request.type):
            return fail(EPROTOTYPE, "only floats of 32 bits or fewer are converted")
        return 0
    if check_piecewise(kernel, request.kind) < 0:
        return -EINVAL
    if (request.op != SKIFF_COPY or request.type != kernel.parameters[reading].type
            or local_type != kernel.parameters[not reading].type):
        return fail(EINVAL, "a transfer with a kernel takes no op, and the kernel sets its types")
    return 0


cdef int check_pointer(const Parameter* parameter, const WindowInfo* window,
                       uint64_t offset) noexcept nogil:
    cdef unsigned needed = SKIFF_READABLE if parameter.flags & SKIFF_CONST else SKIFF_WRITABLE
    cdef char label[LABEL_SIZE]
    if window == NULL or offset - window.offset > window.length:
        return fail(ENXIO, "'%s': the peer has no window at offset %#lx", parameter.name, offset)
    if not window.access & needed:
        return fail(EPERM, "'%s': window %s is %s", parameter.name, window_label(window, label),
                    <const char*>"write-only" if needed == SKIFF_READABLE
                    else <const char*>"read-only; declare the parameter const")
    if parameter.type == SKIFF_BYTES:
        return 0
    if window.type != UNTYPED and window.type != <int>parameter.type:
        return fail(EPROTOTYPE, "'%s': the elements of window %s are not %s", parameter.name,
                    window_label(window, label), type_name(parameter.type))
    if (offset - window.offset) % type_size(parameter.type) != 0:
        return fail(EINVAL, "'%s' points into the middle of an element", parameter.name)
    return 0


cdef int fail_mixed_devices(const Parameter* parameter, const WindowInfo* window,
                            const WindowInfo* other) noexcept nogil:
    cdef char here[SKIFF_MAX_DEVICE]
    cdef char there[SKIFF_MAX_DEVICE]
    return fail(EINVAL, "a kernel's windows must share a device, and '%s' is on %s, not on %s",
                parameter.name, device_code_name(window.device, here),
                device_code_name(other.device, there))


cdef uint64_t elements_from(const KernelUse* usage, uint64_t offset, uint64_t size) noexcept nogil:
    """The elements from `offset` to the end of its window. A `size` of 0 means the window's own."""
    cdef const WindowInfo* window = window_table_below(usage.windows, offset)
    if window == NULL or offset - window.offset > window.length:
        return 0
    size = size or ((<const RemoteWindow*>window).announcement.itemsize if usage.windows.is_remote
                    else (<const Window*>window).announcement.itemsize)
    return (window.length - (offset - window.offset)) // max(size, 1u)


cdef uint64_t work_item_count(const KernelUse* usage) noexcept nogil:
    """How many values the kernel's index i takes."""
    cdef uint64_t length, count = 1
    cdef int axis
    if usage.transfer_window != NULL:
        return usage.elements
    for axis in range(3):
        length = usage.call.grid.count[axis]
        count = UINT64_MAX if length > 0 and count > UINT64_MAX // length else count * length
    return count


cdef const skiff_scalar* parameter_values(const KernelUse* usage,
                                          skiff_scalar* values) noexcept nogil:
    """Fills in one value for each parameter. A transfer's two implicit pointers get 0."""
    cdef unsigned at, implicit = usage.kernel.parameter_count - usage.call.argument_count
    for at in range(usage.kernel.parameter_count):
        values[at].u64 = usage.arguments[at - implicit] if at >= implicit else 0
    return values


cdef int check_length(const KernelUse* usage, unsigned number,
                      const WindowInfo* window) noexcept nogil:
    cdef const Kernel* kernel = usage.kernel
    cdef const Parameter* parameter = &kernel.parameters[number]
    cdef unsigned implicit = kernel.parameter_count - usage.call.argument_count
    cdef uint64_t available = elements_from(usage, usage.arguments[number - implicit],
                                            parameter.size)
    cdef uint64_t count = work_item_count(usage)
    cdef skiff_scalar values[SKIFF_MAX_PARAMETERS]
    cdef char label[LABEL_SIZE]
    if count > available and kernel.language != SKIFF_INSTALLED:
        count = conditions_bound(kernel, number, parameter_values(usage, values), count)
    if count <= available:
        return 0
    if kernel.language == SKIFF_INSTALLED:
        return fail(EINVAL, "the function would get a count of %lu, but window %s has %lu "
                    "elements for '%s'; pass a longer window or a smaller count. If it does not "
                    "use that many, install it with a void* there", count,
                    window_label(window, label), available, parameter.name)
    return fail(EINVAL, "the kernel uses %s[i] for %lu elements, but window %s has %lu; pass a "
                "longer window, or %s, or put the use under 'if (i < n)' with a parameter n",
                parameter.name, count, window_label(window, label), available,
                <const char*>"transfer less" if implicit else <const char*>"give a smaller count")


cdef int check_positions(const KernelUse* usage, unsigned number,
                         const WindowInfo* window) noexcept nogil:
    cdef const Parameter* parameter = &usage.kernel.parameters[number]
    cdef unsigned implicit = usage.kernel.parameter_count - usage.call.argument_count
    cdef uint64_t available = elements_from(usage, usage.arguments[number - implicit],
                                            parameter.size)
    cdef uint64_t needed = usage.positions if implicit else work_item_count(usage)
    cdef char label[LABEL_SIZE]
    if needed <= available:
        return 0
    return fail(EINVAL, "the kernel uses %s[position] for up to %lu elements, but window %s has "
                "%lu; pass a longer window", parameter.name, needed, window_label(window, label),
                available)


cdef int check_in_place(const KernelUse* usage, unsigned number,
                        const WindowInfo* window) noexcept nogil:
    """Refuses a launch that writes element i of parameter `number` while another i reads it."""
    cdef const Parameter* written = &usage.kernel.parameters[number]
    cdef const Parameter* read
    cdef skiff_scalar values[SKIFF_MAX_PARAMETERS]
    cdef char label[LABEL_SIZE]
    cdef int64_t distance
    cdef unsigned at
    for at in range(usage.kernel.parameter_count if written.type != SKIFF_BYTES else 0):
        read = &usage.kernel.parameters[at]
        if (not read.flags & SKIFF_POINTER or read.type != written.type
                or usage.arguments[at] - window.offset >= window.length):
            continue
        distance = <int64_t>(usage.arguments[at] - usage.arguments[number]) // <int64_t>read.size
        if ((read.uses_others or distance != 0)
                and stencil_is_in_place(usage.kernel, number, at, distance,
                                        parameter_values(usage, values), work_item_count(usage))):
            return fail(EINVAL, "one element of the kernel reads from '%s' what another writes to "
                        "%s[i], both in window %s, and elements run in no fixed order; write the "
                        "result to a second window", read.name, written.name,
                        window_label(window, label))
    return 0


cdef int check_arguments(const KernelUse* usage) noexcept nogil:
    cdef const Kernel* kernel = usage.kernel
    cdef const WindowInfo* previous = usage.transfer_window
    cdef unsigned implicit = 2 if previous != NULL else 0
    cdef const Parameter* parameter
    cdef const WindowInfo* window
    cdef unsigned at
    cdef int result
    if usage.call.argument_count + implicit != kernel.parameter_count:
        return fail(EINVAL, "the kernel takes %u arguments here, not %u",
                    kernel.parameter_count - implicit, usage.call.argument_count)
    for at in range(usage.call.argument_count):
        parameter = &kernel.parameters[implicit + at]
        if not parameter.flags & SKIFF_POINTER:
            continue
        window = window_table_below(usage.windows, usage.arguments[at])
        result = check_pointer(parameter, window, usage.arguments[at])
        if result == 0 and previous != NULL and window.device != previous.device:
            result = fail_mixed_devices(parameter, window, previous)
        if result == 0 and parameter.is_indexed:
            result = check_length(usage, implicit + at, window)
        if result == 0 and parameter.is_at_position:
            result = check_positions(usage, implicit + at, window)
        if (result == 0 and parameter.is_indexed and not parameter.flags & SKIFF_CONST
                and implicit == 0 and kernel.language == SKIFF_PORTABLE):
            result = check_in_place(usage, at, window)
        if result < 0:
            return result
        previous = window
    if previous == NULL:
        return fail(EINVAL, "a kernel needs a window, to say where it runs")
    return 0


cdef uint64_t default_count(const KernelUse* usage) noexcept nogil:
    cdef const Parameter* parameter
    cdef unsigned at
    for at in range(usage.call.argument_count):
        parameter = &usage.kernel.parameters[at]
        if parameter.flags & SKIFF_POINTER:
            return elements_from(usage, usage.arguments[at], type_size(parameter.type))
    return 0
