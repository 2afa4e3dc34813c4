# A span is the memory on one side of a transfer: contiguous, strided, scattered or vectored.
from libc.stdint cimport int64_t, uint64_t, uint8_t
from posix.uio cimport iovec

from pyx.includes.api cimport skiff_layout
from pyx.memory.layout cimport Axis, Layout, Segment, is_vectored
from pyx.memory.memory_ops cimport Address, Device

cdef enum:
    SMALL_BLOCK = 1024  # shorter blocks are packed: a system call's work on each costs more

# Its bytes are addressed by position, from 0 to `length`.
cdef struct Span:
    char* base
    uint64_t length
    Layout* layout  # NULL when contiguous
    Device* device  # with `buffer` and `base`, as in an Address
    void* buffer
    # If these are set, its elements are converted on their way to or from the link. `length` and
    # positions then count the bytes on the link, and only pipeline/staging.pyx may touch it.
    uint8_t type
    uint8_t wire_type

# `count` blocks of `size` bytes, `stride` apart.
cdef struct Row:
    char* start
    uint64_t count
    uint64_t size
    int64_t stride

# The bytes that a span touches, counted from its base.
cdef struct Extent:
    int64_t low
    int64_t high

cdef extern int span_lay_out(Span* span, const skiff_layout* given) noexcept nogil
cdef extern int span_measure(const Span* span, Extent* reach) noexcept nogil
# Covers `length` bytes from `position` on, or more. The span must have been measured.
cdef extern Extent span_extent(const Span* span, uint64_t position, uint64_t length) noexcept nogil
cdef extern bint span_is_disjoint(const Span* span) noexcept nogil
cdef extern bint spans_may_overlap(const Span* one, const Span* other) noexcept nogil
cdef extern Row span_row(const Span* span, uint64_t position, uint64_t limit) noexcept nogil
cdef extern void span_gather(const Span* span, uint64_t position, char* packed,
                             uint64_t length) noexcept nogil
cdef extern void span_scatter(const Span* span, uint64_t position, const char* packed,
                              uint64_t length) noexcept nogil
cdef extern void span_copy(const Span* target, const Span* source, uint64_t position,
                           uint64_t length) noexcept nogil
cdef extern int span_pieces(const Span* span, uint64_t position, uint64_t* length, iovec* pieces,
                            int capacity) noexcept nogil


cdef inline Span contiguous(const void* base, uint64_t length) noexcept nogil:
    return Span(<char*>base, length, NULL, NULL, NULL, 0, 0)


cdef inline Span span_at(const Address* start, uint64_t length, Layout* layout) noexcept nogil:
    return Span(<char*>start.at, length, layout, <Device*>start.device, <void*>start.buffer, 0, 0)


cdef inline Address address_in(const Span* span, uint64_t distance) noexcept nogil:
    return Address(<Device*>span.device, <void*>span.buffer, <char*>span.base + distance)


cdef inline Axis* axes_of(const Layout* layout) noexcept nogil:
    return <Axis*>(layout + 1)


cdef inline int64_t* starts_of(const Layout* layout) noexcept nogil:
    return <int64_t*>(axes_of(layout) + layout.ndim)


cdef inline bint span_has_small_blocks(const Span* span) noexcept nogil:
    return span.layout != NULL and span.layout.block < SMALL_BLOCK


cdef inline bint span_is_staged(const Span* span) noexcept nogil:
    """Whether its bytes reach the link only through a bounce buffer."""
    return span.device != NULL or span.wire_type


cdef inline bint span_is_unordered(const Span* span) noexcept nogil:
    """Whether its blocks may be written in any order. A vectored span comes from a batch."""
    return is_vectored(span.layout) or span_is_disjoint(span)


cdef inline uint64_t span_block(const Span* span) noexcept nogil:
    return span.layout.block if span.layout != NULL else span.length


cdef inline size_t layout_size(const Layout* layout) noexcept nogil:
    if is_vectored(layout):
        return sizeof(Layout) + layout.start_count * sizeof(Segment)
    return sizeof(Layout) + layout.ndim * sizeof(Axis) + layout.start_count * sizeof(int64_t)
