from libc.stdint cimport uint64_t

from pyx.includes.api cimport skiff_transfer

# A transfer with only these fields set.
cdef extern skiff_transfer plain_transfer(unsigned kind, uint64_t offset, const void* local,
                                          uint64_t length) noexcept nogil
