from libc.stdint cimport uint64_t


cdef enum:
    WATCH_STEP = 256 << 10

cdef struct Watch:
    char* place
    size_t length
    uint64_t* snapshot  # what the new pages were filled from
    uint64_t* final     # room for the old pages' last contents
    char* alias         # the old pages, if they are shared...
    int pipe[2]         # ...or else this holds them
    bint holds
    char* disturbed     # the start of the last step in which a store was found

cdef extern int watch_open(Watch* watch) noexcept nogil
# Holds on to the pages at `place`, and takes the snapshot. Returns how many of the bytes it took.
cdef extern ssize_t watch_begin(Watch* watch, char* place, size_t length,
                                bint is_shared) noexcept nogil
# If they have been replaced, it carries over what was stored since the snapshot.
cdef extern void watch_end(Watch* watch, bint replaced) noexcept nogil
# EBUSY, and a line on standard error, if there was any such store.
cdef extern int watch_close(Watch* watch) noexcept nogil
# Whether that has happened in this thread since it last asked.
cdef extern bint take_disturbance() noexcept nogil
