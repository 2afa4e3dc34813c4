from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.memory.proc_maps cimport Mapping
from forwarder.scif.request cimport Request


# A memfd that pages were moved onto, here or in a process that exported it to us.
cdef struct Backing:
    Backing* next
    Segment* segments  # those that keep pages of it shared
    int references
    int file  # -1 if descriptors were scarce
    uint64_t device, inode
    char* address  # where the program has its first page; NULL if they never move back
    bint was_shared, in_heap

# A part of a window's pages that comes from one mapping.
cdef struct Segment:
    Segment* next
    Segment* sibling  # in the backing's list
    Backing* backing  # NULL for memory that the program shared itself
    char* memory
    size_t length
    uint64_t file_offset
    char* origin  # the program's address for it; its file at that time follows
    uint64_t device, inode

# The pages of a window, in a mapping of our own that the program cannot disturb.
cdef struct Pages:
    char* memory
    size_t length
    Segment* segments
    int references
    bint exported
    Pages* next  # in the list of those that are unpinned but still mapped elsewhere


cdef inline int file_of(const Segment* segment) noexcept nogil:
    return segment.backing.file if segment.backing != NULL else -1


# Pins the pages that a REGISTER request names.
cdef extern int pages_pin(Request* req, Pages** pages) noexcept nogil
# Makes the program's pages private again where no window or importer needs them, and releases.
cdef extern void pages_unpin(Pages* pages) noexcept nogil
# Whether the program would still have any of these same pages after pages_unpin.
cdef extern bint pages_stay_shared(const Pages* pages) noexcept nogil
# Drops one reference, without blocking.
cdef extern void pages_release(void* pages) noexcept nogil

# Takes a lock through `file`, a fresh description that is about to be sent. The importer's mapping
# keeps the description open, so the lock lasts exactly until it unmaps the pages or dies.
cdef extern void pages_mark_exported(Pages* pages, int file) noexcept nogil
# Whether an importer still maps them.
cdef extern bint pages_still_mapped(const Pages* pages) noexcept nogil

# To import pages: reserve addresses, add each segment, and then hide them from forked children.
cdef extern Pages* pages_new(size_t length) noexcept nogil
cdef extern Segment* segment_add(Pages* pages, size_t position, size_t length) noexcept nogil
cdef extern void segment_keep_file(Segment* segment, int file) noexcept nogil
cdef extern Pages* pages_hide_from_fork(Pages* pages) noexcept nogil
# Maps them for the program, as mmap would, and returns the address. It unpins them.
cdef extern int64_t pages_map_for_user(Pages* pages, char* address, bint fixed) noexcept nogil

# For fork.pyx.
cdef extern void pages_share_with_child() noexcept nogil
cdef extern void pages_lock() noexcept nogil
cdef extern void pages_unlock() noexcept nogil
cdef extern bint pages_any_moved() noexcept nogil
# NULL unless registration put these pages where they are.
cdef extern const Backing* pages_moved(const Mapping* mapping) noexcept nogil
cdef extern void pages_forget() noexcept nogil
