from libc.stdint cimport uint64_t

# Returns what recv does. The descriptors close in forked children; those that did not arrive are
# -1.
cdef extern ssize_t receive_descriptors(int socket, void* data, size_t length, int* descriptors,
                                        int count) noexcept nogil
cdef extern bint file_is_short(int file, uint64_t offset, uint64_t length) noexcept nogil
cdef extern bint file_may_shrink(int file) noexcept nogil
