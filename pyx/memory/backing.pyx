"""Finds the file, if any, that some host memory is a shared mapping of."""
from libc.stdio cimport FILE, fclose, fopen, fscanf
from posix.stat cimport fstat, struct_stat


cdef Backing search_mappings(FILE* mappings, uint64_t low, uint64_t high,
                             Mapping* last) noexcept nogil:
    """Files are told apart by inode alone, since a file system may give one two device numbers."""
    cdef Backing found = Backing(BACKING_NOT_SOUGHT, 0)
    cdef Backing here
    cdef unsigned long start = 0, end = 0, offset = 0, inode = 0
    cdef char rights[5]
    while end < high and fscanf(mappings, "%lx-%lx %4s %lx %*s %lu%*[^\n]", &start, &end, rights,
                                &offset, &inode) == 5:
        if end <= low or start >= high:
            continue
        here = Backing(BACKING_PRIVATE, 0)
        if rights[3] == c's':
            here = Backing(FIRST_BACKING + inode, offset - start)
        if found.object != BACKING_NOT_SOUGHT and (found.object != here.object
                                                   or found.shift != here.shift):
            return Backing(BACKING_UNKNOWN, 0)
        found = last.backing = here
        last.low, last.high = start, end
    return found if end >= high and found.object else Backing(BACKING_UNKNOWN, 0)


cdef Backing backing_on_host(const char* memory, uint64_t length, int file, uint64_t offset,
                             Mapping* last) noexcept nogil:
    cdef struct_stat status
    if length == 0:
        return Backing(BACKING_PRIVATE, 0)
    if file >= 0 and fstat(file, &status) == 0:
        return Backing(FIRST_BACKING + status.st_ino, offset - <uint64_t>memory)
    if last.low <= <uint64_t>memory and <uint64_t>memory + length <= last.high:
        return last.backing
    cdef FILE* mappings = fopen("/proc/self/maps", "re")
    if mappings == NULL:
        return Backing(BACKING_UNKNOWN, 0)
    cdef Backing found = search_mappings(mappings, <uint64_t>memory, <uint64_t>memory + length,
                                         last)
    fclose(mappings)
    return found
