from libc.stdint cimport uint64_t

from pyx.group.launchers cimport Seat

cdef enum:
    ENTRY_TEXT = 1024

# Rank 0 leaves its entry in the seat's store and file. `door` is where it listens, and `best` the
# address that its listener gives out.
cdef extern int entry_publish(const Seat* seat, uint64_t name, const char* door,
                              const char* best) noexcept nogil
cdef extern void entry_withdraw(const Seat* seat) noexcept nogil
# `entry` has ENTRY_TEXT bytes, and is empty if there is none yet.
cdef extern int entry_read(const Seat* seat, char* entry) noexcept nogil
