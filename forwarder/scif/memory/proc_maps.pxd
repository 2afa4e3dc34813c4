from libc.stdint cimport uint64_t
from libc.stdio cimport FILE


cdef struct Mapping:
    char* start
    char* end
    char* vma_start
    char* vma_end
    int protection
    bint shared
    uint64_t device, inode, file_offset
    const char* path  # lasts until the next is read

cdef struct MapReader:
    FILE* file
    char* line
    size_t capacity
    bint by_text  # before Linux 6.11 the only way, which takes longer the more mappings there are
    char* position
    char* end

# Iterates over the mappings in a range by rising address, each clipped to the range. The caller may
# change those that it has already been given.
cdef extern int maps_open(MapReader* reader, char* start, char* end) noexcept nogil
cdef extern bint maps_next(MapReader* reader, Mapping* mapping) noexcept nogil
cdef extern void maps_close(MapReader* reader) noexcept nogil

# Whether it is part of an arena, where malloc keeps its own records among the blocks.
cdef extern bint is_in_heap(const Mapping* mapping) noexcept nogil
# Whether it is the whole of one large block, which realloc would grow with mremap.
cdef extern bint is_whole_block(const Mapping* mapping) noexcept nogil
