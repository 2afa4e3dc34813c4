from forwarder.scif.memory.proc_maps cimport Mapping


# The file behind the shared mapping at this address, opened afresh, or -1.
cdef extern int file_behind(char* address, bint writable) noexcept nogil
# Another description of an open file, or -1.
cdef extern int file_reopen(int file, bint writable) noexcept nogil

# Whether it is anonymous shared memory that nothing else maps. Call both with the pages' lock.
cdef extern bint is_shared_with_nobody(const Mapping* mapping) noexcept nogil
# The anonymous shared memory that exists now may be another process's too.
cdef extern void note_shared_memory() noexcept nogil
