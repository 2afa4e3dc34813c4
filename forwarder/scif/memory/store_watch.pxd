from libc.stdint cimport uint64_t


cdef enum:
    WATCH_STEP = 256 << 10

cdef struct StoreWatch:
    char* address
    size_t length
    uint64_t* snapshot  # what the new pages were filled from
    uint64_t* final     # space for the old pages' last contents
    char* alias         # the old pages, if they are shared...
    int pipe[2]         # ...or else this holds them
    bint holds
    char* raced_at  # the start of the last step in which a store was found

cdef extern int watch_open(StoreWatch* watch) noexcept nogil
# Keeps a reference to the old pages, and takes the snapshot. Returns how many bytes it covers.
cdef extern ssize_t watch_begin(StoreWatch* watch, char* address, size_t length,
                                bint is_shared) noexcept nogil
# If they have been replaced, it copies to the new pages what was stored since the snapshot.
cdef extern void watch_end(StoreWatch* watch, bint replaced) noexcept nogil
# EBUSY, and a line on standard error, if there was any such store.
cdef extern int watch_close(StoreWatch* watch) noexcept nogil
# Whether that has happened in this thread since it last asked.
cdef extern bint take_store_race() noexcept nogil
