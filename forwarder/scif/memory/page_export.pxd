from libc.stdint cimport uint64_t

from forwarder.scif.common.stream cimport Wire
from forwarder.scif.memory.pages cimport Pages


# Sends the pieces of `length` bytes from `start` on, for `position` in the other process's range.
cdef extern void pages_send(Wire* wire, Pages* pages, uint64_t start, uint64_t length,
                            uint64_t position, bint writable) noexcept nogil
# Takes the pieces of a whole range. EOPNOTSUPP: one has no file that its sender could open.
cdef extern int pages_receive(Wire* wire, uint64_t length, int protection,
                              Pages** pages) noexcept nogil
