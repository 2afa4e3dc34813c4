"""Tracks which nodes have each memory object, and which hold the current bytes of each range."""
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from forwarder.opencl.client.core.channel cimport post
from forwarder.opencl.client.core.types cimport READS, WRITES, Extent, Sampler
from forwarder.opencl.common.serialize cimport bytes_reserve
from forwarder.opencl.protocol cimport BUFFER, IMAGE, SAMPLER, SUB_BUFFER, Request, request_of
from pyx.includes.opencl cimport *


cdef Request create_request(const Memory* memory) noexcept nogil:
    cdef Request request = request_of(BUFFER, memory.head.handle)
    request.parent = memory.context.head.handle
    request.values[0], request.values[1] = memory.flags, memory.size
    if memory.element:
        request.opcode, request.values[1] = IMAGE, memory.type
        request.values[2] = <uint64_t>memory.channel_order << 32 | memory.channel_type
        request.source.handle = memory.parent.head.handle if memory.parent != NULL else 0
        memcpy(request.region, memory.sides, sizeof(request.region))
    elif memory.parent != NULL:
        request.opcode, request.parent = SUB_BUFFER, memory.root.head.handle
        request.values[2] = memory.offset
    return request


cdef void create_on_node(Object* object, Node* node) noexcept nogil:
    cdef Request request
    if object.present & node.bit or object.kind not in (KIND_MEMORY, KIND_SAMPLER):
        return
    object.present |= node.bit
    if object.kind == KIND_SAMPLER:
        request = request_of(SAMPLER, object.handle)
        request.parent = (<Sampler*>object).context.head.handle
        memcpy(request.values, (<Sampler*>object).modes, sizeof(request.values))
    else:
        request = create_request(<Memory*>object)
        if (<Memory*>object).parent != NULL:
            create_on_node(&(<Memory*>object).parent.head, node)
    post(node, &request, NULL, NULL, NULL)


cdef void free_initial_data(Memory* memory) noexcept nogil:
    if memory.initial_data != memory.host_pointer:  # otherwise the program owns it
        free(memory.initial_data)
    memory.initial_data = NULL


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
        if not extent.holders & node.bit and (extent.holders or root.initial_data != NULL):
            gap[0] = Gap(max(start_of(root, at), use.start), min(extent.end, use.end),
                         extent.holders)
            return True
    return False


cdef bint overwrites_remote(const Use* use, const Node* node) noexcept nogil:
    cdef Use reading = Use(use.object, READS, use.start, use.end)
    cdef Gap gap
    return use.access == WRITES and find_gap(&reading, node, &gap)


cdef void split_at(Memory* root, size_t place) noexcept nogil:
    """The caller has reserved space for another extent."""
    cdef size_t at = index_at(root, place)
    cdef Extent* extent = &extents_of(root)[at]
    if start_of(root, at) < place < extent.end:
        memmove(extent + 1, extent, (count_of(root) - at) * sizeof(Extent))
        extent.end = place
        root.extents.length += sizeof(Extent)


cdef void merge_extents(Memory* root) noexcept nogil:
    cdef Extent* extents = extents_of(root)
    cdef bint untouched = False
    cdef size_t at, last = 0
    for at in range(count_of(root)):
        last += extents[at].holders != extents[last].holders
        extents[last] = extents[at]
        untouched |= extents[last].holders == 0
    root.extents.length = (last + 1) * sizeof(Extent)
    if not untouched:
        free_initial_data(root)


cdef int assign(Memory* root, size_t start, size_t end, uint64_t kept,
                uint64_t added) noexcept nogil:
    cdef size_t at = index_at(root, start)
    cdef Extent* extent = &extents_of(root)[at]
    if end <= extent.end and extent.holders & kept | added == extent.holders:
        return 0
    if not bytes_reserve(&root.extents, 2 * sizeof(Extent)):
        return CL_OUT_OF_HOST_MEMORY
    split_at(root, start)
    split_at(root, end)
    for at in range(index_at(root, start), index_at(root, end - 1) + 1):
        extents_of(root)[at].holders = extents_of(root)[at].holders & kept | added
    merge_extents(root)
    return 0


cdef int record_copy(Memory* root, Gap gap, const Node* node) noexcept nogil:
    return assign(root, gap.start, gap.end, ~0ULL, node.bit)


cdef int record_write(const Use* use, const Node* node) noexcept nogil:
    if not use.access & WRITES:
        return 0
    return assign((<Memory*>use.object).root, use.start, use.end, 0, node.bit)
