from libc.stdint cimport uint64_t

from pyx.group.bootstrap.launchers cimport BootstrapInfo

cdef enum:
    ENTRY_TEXT = 1024

# Rank 0 puts its entry in the store and the file. `bound` is where it listens, and `best` the
# address that its listener gives out.
cdef extern int entry_publish(const BootstrapInfo* info, uint64_t unique_id, const char* bound,
                              const char* best) noexcept nogil
cdef extern void entry_withdraw(const BootstrapInfo* info) noexcept nogil
# `entry` has ENTRY_TEXT bytes, and is empty if there is none yet.
cdef extern int entry_read(const BootstrapInfo* info, char* entry) noexcept nogil
