"""Which nodes hold the present bytes of each stretch of a memory object."""
from libc.stdint cimport uint64_t
from libc.string cimport memmove

from forwarder.opencl.cl cimport CL_OUT_OF_HOST_MEMORY
from forwarder.opencl.client.memory cimport drop_first_bytes
from forwarder.opencl.client.model cimport READS, WRITES, Extent
from forwarder.opencl.common.records cimport bytes_reserve


cdef inline Extent* extents_of(const Memory* root) noexcept nogil:
    return <Extent*>root.extents.data


cdef inline size_t count_of(const Memory* root) noexcept nogil:
    return root.extents.length // sizeof(Extent)


cdef size_t index_at(const Memory* root, size_t place) noexcept nogil:
    cdef size_t low = 0, high = count_of(root) - 1, middle
    while low < high:
        middle = (low + high) // 2
        if extents_of(root)[middle].end <= place:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline size_t start_of(const Memory* root, size_t index) noexcept nogil:
    return extents_of(root)[index - 1].end if index else 0


cdef bint find_gap(const Use* use, const Node* node, Gap* gap) noexcept nogil:
    if not use.access & READS:
        return False
    cdef const Memory* root = (<Memory*>use.object).root
    cdef Extent extent
    cdef size_t at
    for at in range(index_at(root, use.start), index_at(root, use.end - 1) + 1):
        extent = extents_of(root)[at]
        if not extent.holders & node.bit and (extent.holders or root.first_bytes != NULL):
            gap[0] = Gap(max(start_of(root, at), use.start), min(extent.end, use.end),
                         extent.holders)
            return True
    return False


cdef bint displaces(const Use* use, const Node* node) noexcept nogil:
    cdef Use reading = Use(use.object, READS, use.start, use.end)
    cdef Gap gap
    return use.access == WRITES and find_gap(&reading, node, &gap)


cdef void cut_at(Memory* root, size_t place) noexcept nogil:
    """There is room for another extent."""
    cdef size_t at = index_at(root, place)
    cdef Extent* extent = &extents_of(root)[at]
    if start_of(root, at) < place < extent.end:
        memmove(extent + 1, extent, (count_of(root) - at) * sizeof(Extent))
        extent.end = place
        root.extents.length += sizeof(Extent)


cdef void tidy(Memory* root) noexcept nogil:
    cdef Extent* extents = extents_of(root)
    cdef bint untouched = False
    cdef size_t at, last = 0
    for at in range(count_of(root)):
        last += extents[at].holders != extents[last].holders
        extents[last] = extents[at]
        untouched |= extents[last].holders == 0
    root.extents.length = (last + 1) * sizeof(Extent)
    if not untouched:
        drop_first_bytes(root)


cdef int assign(Memory* root, size_t start, size_t end, uint64_t kept,
                uint64_t added) noexcept nogil:
    cdef size_t at = index_at(root, start)
    cdef Extent* extent = &extents_of(root)[at]
    if end <= extent.end and extent.holders & kept | added == extent.holders:
        return 0
    if not bytes_reserve(&root.extents, 2 * sizeof(Extent)):
        return CL_OUT_OF_HOST_MEMORY
    cut_at(root, start)
    cut_at(root, end)
    for at in range(index_at(root, start), index_at(root, end - 1) + 1):
        extents_of(root)[at].holders = extents_of(root)[at].holders & kept | added
    tidy(root)
    return 0


cdef int note_copy(Memory* root, Gap gap, const Node* node) noexcept nogil:
    return assign(root, gap.start, gap.end, ~0ULL, node.bit)


cdef int note_use(const Use* use, const Node* node) noexcept nogil:
    if not use.access & WRITES:
        return 0
    return assign((<Memory*>use.object).root, use.start, use.end, 0, node.bit)
