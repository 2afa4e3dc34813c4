from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Memory, Node, Object, Use


cdef struct Gap:
    size_t start, end
    uint64_t holders  # 0 if the bytes are still in `initial_data`

# Finds the first range that the use reads and the node lacks.
cdef extern bint find_gap(const Use* use, const Node* node, Gap* gap) noexcept nogil
# Whether the use overwrites, without reading them, bytes that the node lacks.
cdef extern bint overwrites_remote(const Use* use, const Node* node) noexcept nogil
# Records that the node now has a copy of the range.
cdef extern int record_copy(Memory* root, Gap gap, const Node* node) noexcept nogil
# If the use writes, this makes the node the only holder of its range.
cdef extern int record_write(const Use* use, const Node* node) noexcept nogil
# Creates a memory object or a sampler on the node at first use. It ignores other kinds.
cdef extern void create_on_node(Object* object, Node* node) noexcept nogil
cdef extern void free_initial_data(Memory* memory) noexcept nogil
