from libc.stdint cimport uint64_t
from libc.stdio cimport FILE


cdef struct Mapping:
    char* start
    char* end
    char* uncut_start
    char* uncut_end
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

# Goes through the mappings in a range by rising address, each cut to the range. Those that it has
# passed may be changed meanwhile.
cdef extern int maps_open(MapReader* reader, char* start, char* end) noexcept nogil
cdef extern bint maps_next(MapReader* reader, Mapping* mapping) noexcept nogil
cdef extern void maps_close(MapReader* reader) noexcept nogil
