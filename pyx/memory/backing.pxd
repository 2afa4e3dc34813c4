# Identifies the object behind some memory, to detect aliases. The same bytes may be at several
# addresses, if a file is mapped twice, or in several OpenCL buffers, if one is a sub-buffer.
from libc.stdint cimport uint64_t

cdef enum:
    BACKING_NOT_SOUGHT
    BACKING_PRIVATE  # it has no other address
    BACKING_UNKNOWN
    FIRST_BACKING

cdef struct Backing:
    uint64_t object  # one of the above, or a number that stands for the file or the buffer
    uint64_t shift  # an address plus this is an offset in the object

# Addresses that have one backing.
cdef struct Mapping:
    uint64_t low
    uint64_t high
    Backing backing

# For host memory, which lies at `offset` in `file` unless that is -1. It may be slow, unless the
# memory is within `last`, which starts as zeros and remembers the last search.
cdef extern Backing backing_on_host(const char* memory, uint64_t length, int file, uint64_t offset,
                                    Mapping* last) noexcept nogil
