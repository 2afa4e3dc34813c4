from forwarder.scif.memory.proc_maps cimport Mapping


# Opens the file that backs the shared mapping at this address, or returns -1.
cdef extern int open_mapped_file(char* address, bint writable) noexcept nogil
# A new open file description for the same file, or -1.
cdef extern int file_reopen(int file, bint writable) noexcept nogil

# Whether it is anonymous shared memory that nothing else maps. Call both with the pages' lock.
cdef extern bint is_unshared(const Mapping* mapping) noexcept nogil
# Records the anonymous shared memory that exists now, which another process may have too.
cdef extern void record_shared_memory() noexcept nogil
