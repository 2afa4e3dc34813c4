"""Detects that descriptors or mappings have run out, which libraries and mmap do not report."""
from libc.errno cimport EMFILE, ENOMEM
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, read

from pyx.includes.limits cimport free_descriptors, mapping_limit

cdef enum:
    # Margins, since a library that has failed has already released the few that it took.
    FEW_DESCRIPTORS = 16
    FEW_MAPPINGS = 64


cdef bint mappings_are_short() noexcept nogil:
    cdef char text[4096]
    cdef long count = 0
    cdef ssize_t length = 1, at
    cdef int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC)
    if file < 0:
        return False
    while length > 0:
        length = read(file, text, sizeof(text))
        for at in range(length):
            count += text[at] == c'\n'
    close(file)
    return count + FEW_MAPPINGS > mapping_limit()


cdef int shortage() noexcept nogil:
    """EMFILE if the process is nearly out of descriptors, ENOMEM if of mappings, and else 0."""
    if free_descriptors() < FEW_DESCRIPTORS:
        return EMFILE
    return ENOMEM if mappings_are_short() else 0
