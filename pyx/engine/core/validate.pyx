"""The rules for using a window, which initiator and target both apply."""
from libc.errno cimport EINVAL, ENXIO, EPERM, EPROTOTYPE, ESTALE
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport strcmp, strcpy

from pyx.base.errors cimport fail, last_error
from pyx.engine.core.types cimport UNTYPED
from pyx.engine.core.wire cimport FRAME_CALL
from pyx.fused.ops.builtin cimport op_is_fused, type_name, type_size
from pyx.includes.api cimport (
    SKIFF_BYTES, SKIFF_COMPARE_SWAP, SKIFF_COPY, SKIFF_CUDA, SKIFF_FETCH_ADD, SKIFF_MAX,
    SKIFF_MAX_DEVICE, SKIFF_MIN, SKIFF_NOTIFY, SKIFF_REDUCE, SKIFF_SCALED, SKIFF_SIGNAL,
)
from pyx.memory.span cimport Extent, Span, span_measure


cdef int check_range(const WindowInfo* window, const Frame* request, Layout* layout) noexcept nogil:
    cdef Span span = Span(NULL, request.length, layout, NULL, NULL)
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
