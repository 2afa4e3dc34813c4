from libc.stdint cimport int64_t, uint64_t

from pyx.memory.memory_ops cimport Device
from pyx.memory.registration_cache cimport CachedRange

cdef struct Allocation:
    char* memory
    size_t length
    int file  # -1 in a forked child, whose copy is private
    int holders
    Device* pinned_by
    bint pin_refused
    CachedRange* cached  # until it is freed
    Allocation* next
    Allocation** place  # the pointer to this entry in the list

# The skiff_alloc block that holds the whole range, kept alive until allocation_drop; else NULL.
cdef extern Allocation* allocation_hold(const void* memory, uint64_t length) noexcept nogil
cdef extern void allocation_drop(Allocation* allocation) noexcept nogil
# Returns the list of all allocations, which cannot change until allocations_drop.
cdef extern Allocation* allocations_hold() noexcept nogil
cdef extern void allocations_drop() noexcept nogil
cdef extern int64_t allocation_count() noexcept nogil
