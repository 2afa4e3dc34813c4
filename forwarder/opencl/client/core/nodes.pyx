"""The table of nodes. A set of nodes is a 64-bit mask of their positions in it."""

from forwarder.opencl.client.core.types cimport MAX_NODES


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef Node nodes[MAX_NODES]
cdef int count


cdef int node_count() noexcept nogil:
    return count


cdef Node* node_at(int index) noexcept nogil:
    return &nodes[index]


cdef Node* node_add(const char* address) noexcept nogil:
    global count
    if count == MAX_NODES:
        return NULL
    cdef Node* node = &nodes[count]
    node.bit, node.address, node.lost = 1ULL << count, address, True
    count += 1
    return node


cdef uint64_t living_nodes() noexcept nogil:
    cdef uint64_t living = 0
    cdef int at
    for at in range(count):
        living |= 0 if nodes[at].lost else nodes[at].bit
    return living


cdef Node* node_in(uint64_t set) noexcept nogil:
    return &nodes[lowest_bit(set)]
