from libc.stdint cimport uint64_t

from forwarder.scif.common.stream cimport Stream
from forwarder.scif.memory.pages cimport Pages


# Sends `length` bytes from `start` on, to be mapped at `position` in the importer's range.
cdef extern void pages_export(Stream* stream, Pages* pages, uint64_t start, uint64_t length,
                              uint64_t position, bint writable) noexcept nogil
# Maps the segments of a whole range. EOPNOTSUPP: one has no file that its sender could open.
cdef extern int pages_import(Stream* stream, uint64_t length, int protection,
                             Pages** pages) noexcept nogil
