# Helpers for arrays of iovec.
from posix.uio cimport iovec

cdef struct Cursor:
    const iovec* piece
    size_t offset


cdef inline size_t total_length(const iovec* pieces, int count) noexcept nogil:
    cdef size_t total = 0
    cdef int at
    for at in range(count):
        total += pieces[at].iov_len
    return total
