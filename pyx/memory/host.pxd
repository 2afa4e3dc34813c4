from libc.stdint cimport int64_t, uint64_t

cdef struct Allocation:
    char* memory
    size_t length
    int file
    int holders

# The skiff_alloc block that holds the whole range, kept alive until allocation_drop; else NULL.
cdef extern Allocation* allocation_hold(const void* memory, uint64_t length) noexcept nogil
cdef extern void allocation_drop(Allocation* allocation) noexcept nogil
cdef extern int64_t allocation_count() noexcept nogil
