from libc.stdint cimport uint64_t

from forwarder.scif.maps cimport Mapping


# A memfd that private pages were moved onto.
cdef struct Backing:
    Backing* next
    Piece* pieces  # those that keep pages of it shared
    int references
    int file       # -1 if descriptors were scarce
    uint64_t device, inode
    char* address  # where the program has its first page

# A run of a window's pages that come from one mapping.
cdef struct Piece:
    Piece* next
    Piece* sibling    # in the backing's list
    Backing* backing  # NULL for memory that the program shared itself
    char* memory
    size_t length
    uint64_t file_offset

# The pages of a window, in a mapping of our own that the program cannot disturb.
cdef struct Pages:
    char* memory
    size_t length
    Piece* pieces
    int references

cdef extern int pages_pin(char* address, size_t length, bint writable, Pages** pages) noexcept nogil
# Gives the program private pages again wherever no other window needs them, and releases.
cdef extern void pages_unpin(Pages* pages) noexcept nogil
# Drops one reference, without blocking.
cdef extern void pages_release(void* pages) noexcept nogil

# For fork.
cdef extern void pages_lock() noexcept nogil
cdef extern void pages_unlock() noexcept nogil
cdef extern bint pages_any_moved() noexcept nogil
cdef extern bint pages_moved(const Mapping* mapping) noexcept nogil
cdef extern void pages_forget() noexcept nogil
