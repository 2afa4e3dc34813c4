from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Node


cdef extern int node_count() noexcept nogil
cdef extern Node* node_at(int index) noexcept nogil
# NULL if the table is full. The new node counts as lost until it has connected.
cdef extern Node* node_add(const char* address) noexcept nogil
cdef extern uint64_t living_nodes() noexcept nogil
# The first node of a set, which must not be empty.
cdef extern Node* node_in(uint64_t set) noexcept nogil
