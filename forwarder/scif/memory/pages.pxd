from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.memory.proc_maps cimport Mapping
from forwarder.scif.request cimport Order


# A memfd that pages were moved onto, here or in a process that has lent it to us.
cdef struct Backing:
    Backing* next
    Piece* pieces  # those that keep pages of it shared
    int references
    int file       # -1 if descriptors were scarce
    uint64_t device, inode
    char* address  # where the program has its first page; NULL if they never move back
    bint was_shared, in_heap

# A run of a window's pages that come from one mapping.
cdef struct Piece:
    Piece* next
    Piece* sibling    # in the backing's list
    Backing* backing  # NULL for memory that the program shared itself
    char* memory
    size_t length
    uint64_t file_offset
    char* origin      # where the program had it, and the file that it was of then
    uint64_t device, inode

# The pages of a window, in a mapping of our own that the program cannot disturb.
cdef struct Pages:
    char* memory
    size_t length
    Piece* pieces
    int references
    bint lent
    Pages* next  # among those that wait for a loan to end


cdef inline int file_of(const Piece* piece) noexcept nogil:
    return piece.backing.file if piece.backing != NULL else -1


# The pages that a REGISTER names.
cdef extern int pages_of(Order* order, Pages** pages) noexcept nogil
# Gives the program private pages again wherever no other window or loan needs them, and releases.
cdef extern void pages_unpin(Pages* pages) noexcept nogil
# Whether the program would still have any of these very pages after that.
cdef extern bint pages_would_stay(const Pages* pages) noexcept nogil
# Drops one reference, without blocking.
cdef extern void pages_release(void* pages) noexcept nogil

# Takes a lock through `file`, a fresh description that is about to be sent. The importer's mapping
# keeps the description open, so the lock lasts exactly until it unmaps the pages or dies.
cdef extern void pages_mark_exported(Pages* pages, int file) noexcept nogil
# Whether another process, or this one, still maps what was sent.
cdef extern bint is_on_loan(const Pages* pages) noexcept nogil

# For pages that come from another process: addresses first, then each piece, and then the seal.
cdef extern Pages* pages_new(size_t length) noexcept nogil
cdef extern Piece* piece_add(Pages* pages, size_t position, size_t length) noexcept nogil
cdef extern void piece_keep_file(Piece* piece, int file) noexcept nogil
cdef extern Pages* pages_seal(Pages* pages) noexcept nogil
# Makes them a mapping of the program's, as mmap would place it, and returns its address.
cdef extern int64_t pages_hand_over(Pages* pages, char* place, bint fixed) noexcept nogil

# For fork.
cdef extern void pages_share_with_child() noexcept nogil
cdef extern void pages_lock() noexcept nogil
cdef extern void pages_unlock() noexcept nogil
cdef extern bint pages_any_moved() noexcept nogil
# NULL unless registration put these pages where they are.
cdef extern const Backing* pages_moved(const Mapping* mapping) noexcept nogil
cdef extern void pages_forget() noexcept nogil
