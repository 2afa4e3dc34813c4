"""Maps the peer's files in large parts, each shared by all the windows that lie in it.

Windows that cannot be written have mappings of their own, which cannot be either.
"""
from libc.errno cimport ENOBUFS, ENOMEM, errno
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp
from posix.mman cimport (
    MADV_DONTFORK, MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)
from posix.stat cimport S_ISREG, fstat, struct_stat
from posix.unistd cimport getpid

from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.limits cimport mapping_limit
from pyx.includes.linux cimport getpagesize
from pyx.includes.tree cimport tdelete, tfind, tsearch

cdef enum:
    GRAIN = 256 << 20

# It has no padding.
cdef struct Part:
    uint64_t device
    uint64_t inode
    int64_t number  # inodes can repeat, but the owner keeps this while a window uses the file
    uint64_t start
    uint64_t length
    uint64_t writable

cdef struct Mapping:
    Part part
    char* pages
    size_t windows

# How many more all links may make. Half of the process's mappings are left to the program.
cdef long allowance
cdef int allowed_to  # the process, since a forked child inherits none of them


cdef int by_part(const void* left, const void* right) noexcept nogil:
    return memcmp(left, right, sizeof(Part))


cdef int by_address(const void* left, const void* right) noexcept nogil:
    """Ranges that overlap are equal."""
    cdef const Mapping* one = <const Mapping*>left
    cdef const Mapping* other = <const Mapping*>right
    return ((one.pages >= other.pages + other.part.length)
            - (other.pages >= one.pages + one.part.length))


cdef bint may_map_more() noexcept nogil:
    cdef int process = getpid()
    if atomic_get(&allowed_to) != process:
        atomic_set(&allowance, mapping_limit() // 2)
        atomic_set(&allowed_to, process)
    return atomic_get(&allowance) > 0


cdef void unmap(Link* link, Mapping* mapping) noexcept nogil:
    tdelete(mapping, &link.mappings_by_part, by_part)
    tdelete(mapping, &link.mappings_by_address, by_address)
    munmap(mapping.pages, mapping.part.length)
    atomic_add(&allowance, 1)
    free(mapping)


cdef int map_part(Link* link, int file, const Part* part, Mapping** out) noexcept nogil:
    if not may_map_more():
        return ENOBUFS
    cdef void* pages = mmap(NULL, part.length, PROT_READ | (PROT_WRITE if part.writable else 0),
                            MAP_SHARED, file, part.start)
    if pages == MAP_FAILED:
        return errno
    cdef Mapping* mapping = <Mapping*>malloc(sizeof(Mapping))
    if mapping == NULL:
        munmap(pages, part.length)
        return ENOMEM
    madvise(pages, part.length, MADV_DONTFORK)
    atomic_add(&allowance, -1)
    mapping.part, mapping.pages, mapping.windows = part[0], <char*>pages, 0
    if (tsearch(mapping, &link.mappings_by_part, by_part) == NULL
            or tsearch(mapping, &link.mappings_by_address, by_address) == NULL):
        unmap(link, mapping)
        return ENOMEM
    out[0] = mapping
    return 0


cdef int find_or_map(Link* link, int file, const Part* part, Mapping** out) noexcept nogil:
    cdef Mapping** node = <Mapping**>tfind(part, &link.mappings_by_part, by_part)
    if node == NULL:
        return map_part(link, file, part, out)
    out[0] = node[0]
    return 0


cdef void cover(Part* part, uint64_t start, uint64_t end, uint64_t grain) noexcept nogil:
    part.start = start // grain * grain
    part.length = (end + grain - 1) // grain * grain - part.start


cdef int mapping_hold(Link* link, int file, int number, uint64_t offset, uint64_t length,
                      bint writable, void** out) noexcept nogil:
    cdef struct_stat status
    cdef Mapping* mapping = NULL
    cdef Part whole
    if fstat(file, &status) < 0:
        return errno
    cdef Part part = Part(status.st_dev, status.st_ino, number, 0, 0, writable)
    if S_ISREG(status.st_mode):
        cover(&whole, 0, status.st_size, getpagesize())
        cover(&part, offset, offset + length, GRAIN)
        part.length = min(part.length, whole.length - part.start)
        find_or_map(link, file, &part, &mapping)
    cdef int error = 0
    if mapping == NULL:  # there may still be room for the window alone
        cover(&part, offset, offset + length, getpagesize())
        error = find_or_map(link, file, &part, &mapping)
    if not error:
        mapping.windows += 1
        out[0] = mapping.pages + (offset - part.start)
    return error


cdef void mapping_drop(Link* link, void* address) noexcept nogil:
    cdef Mapping probe
    probe.pages, probe.part.length = <char*>address, 1
    cdef Mapping* mapping = (<Mapping**>tfind(&probe, &link.mappings_by_address, by_address))[0]
    mapping.windows -= 1
    if mapping.windows == 0:
        unmap(link, mapping)
