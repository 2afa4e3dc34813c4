"""Receives descriptors from the peer, and checks that a received file is safe to map."""
from posix.fcntl cimport fcntl
from posix.stat cimport S_ISREG, fstat, struct_stat

from pyx.includes.linux cimport F_GET_SEALS, F_SEAL_SHRINK, getpagesize
from pyx.includes.passing cimport take_descriptors
from transports.common.host cimport engine


cdef ssize_t receive_descriptors(int socket, void* data, size_t length, int* descriptors,
                                 int count) noexcept nogil:
    cdef ssize_t received = take_descriptors(socket, data, length, descriptors, count)
    cdef int at
    for at in range(count):
        descriptors[at] = engine().keep(descriptors[at])
    return received


cdef bint file_is_short(int file, uint64_t offset, uint64_t length) noexcept nogil:
    """mmap accepts pages beyond a file's end, and touching them raises SIGBUS."""
    cdef struct_stat status
    if fstat(file, &status) < 0 or not S_ISREG(status.st_mode):
        return False
    cdef uint64_t page = getpagesize()
    cdef uint64_t end = (<uint64_t>status.st_size + page - 1) // page * page
    return offset > end or length > end - offset


cdef bint file_may_shrink(int file) noexcept nogil:
    cdef int seals = fcntl(file, F_GET_SEALS)
    return seals < 0 or not seals & F_SEAL_SHRINK
