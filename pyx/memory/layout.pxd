# A strided, scattered or vectored layout. It has the same form in memory and on the wire.
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    VECTORED = 0x7fffffff  # as `ndim`
    MAX_SEGMENTS = 1 << 16

cdef struct Axis:
    uint64_t count
    int64_t stride

# One block of a vectored layout, whose blocks differ in length.
cdef struct Segment:
    int64_t start
    uint64_t end  # the position in the span that follows its last byte

# Followed by `ndim` axes and `start_count` starts. A vectored layout is followed by `start_count`
# segments instead, and its `block` is their mean length.
cdef struct Layout:
    uint64_t block
    uint32_t ndim
    uint32_t start_count


cdef inline bint is_vectored(const Layout* layout) noexcept nogil:
    return layout != NULL and layout.ndim == VECTORED


cdef inline Segment* segments_of(const Layout* layout) noexcept nogil:
    return <Segment*>(layout + 1)


cdef inline uint64_t segment_position(const Layout* layout, size_t index) noexcept nogil:
    return segments_of(layout)[index - 1].end if index > 0 else 0


cdef inline uint64_t segment_length(const Layout* layout, size_t index) noexcept nogil:
    return segments_of(layout)[index].end - segment_position(layout, index)


cdef inline size_t segment_at(const Layout* layout, uint64_t position) noexcept nogil:
    """The index of the segment that holds that position."""
    cdef size_t middle, low = 0, high = layout.start_count - 1
    while low < high:
        middle = (low + high) // 2
        if segments_of(layout)[middle].end <= position:
            low = middle + 1
        else:
            high = middle
    return low
