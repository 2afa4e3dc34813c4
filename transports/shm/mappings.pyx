"""Maps the peer's files in large ranges, each shared by all the windows that lie in it.

Read-only windows have separate, read-only mappings.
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
    MAPPING_UNIT = 256 << 20

# It is compared with memcmp, so it must have no padding.
cdef struct FileExtent:
    uint64_t device
    uint64_t inode
    int64_t owner_fd  # inode numbers can repeat; this is unique while a window uses the file
    uint64_t start
    uint64_t length
    uint64_t writable

cdef struct Mapping:
    FileExtent extent
    char* pages
    size_t windows

# Shared by all links. Half of the process's limit on mappings is left to the program.
cdef long mappings_left
cdef int counted_in_pid  # a forked child inherits no mappings, and so counts anew


cdef int by_extent(const void* left, const void* right) noexcept nogil:
    return memcmp(left, right, sizeof(FileExtent))


cdef int by_address(const void* left, const void* right) noexcept nogil:
    """Ranges that overlap are equal."""
    cdef const Mapping* one = <const Mapping*>left
    cdef const Mapping* other = <const Mapping*>right
    return ((one.pages >= other.pages + other.extent.length)
            - (other.pages >= one.pages + one.extent.length))


cdef bint may_map_more() noexcept nogil:
    cdef int process = getpid()
    if atomic_get(&counted_in_pid) != process:
        atomic_set(&mappings_left, mapping_limit() // 2)
        atomic_set(&counted_in_pid, process)
    return atomic_get(&mappings_left) > 0


cdef void unmap(Link* link, Mapping* mapping) noexcept nogil:
    tdelete(mapping, &link.mappings_by_extent, by_extent)
    tdelete(mapping, &link.mappings_by_address, by_address)
    munmap(mapping.pages, mapping.extent.length)
    atomic_add(&mappings_left, 1)
    free(mapping)


cdef int map_extent(Link* link, int file, const FileExtent* extent, Mapping** out) noexcept nogil:
    if not may_map_more():
        return ENOBUFS
    cdef void* pages = mmap(NULL, extent.length, PROT_READ | (PROT_WRITE if extent.writable else 0),
                            MAP_SHARED, file, extent.start)
    if pages == MAP_FAILED:
        return errno
    cdef Mapping* mapping = <Mapping*>malloc(sizeof(Mapping))
    if mapping == NULL:
        munmap(pages, extent.length)
        return ENOMEM
    madvise(pages, extent.length, MADV_DONTFORK)
    atomic_add(&mappings_left, -1)
    mapping.extent, mapping.pages, mapping.windows = extent[0], <char*>pages, 0
    if (tsearch(mapping, &link.mappings_by_extent, by_extent) == NULL
            or tsearch(mapping, &link.mappings_by_address, by_address) == NULL):
        unmap(link, mapping)
        return ENOMEM
    out[0] = mapping
    return 0


cdef int find_or_map(Link* link, int file, const FileExtent* extent, Mapping** out) noexcept nogil:
    cdef Mapping** node = <Mapping**>tfind(extent, &link.mappings_by_extent, by_extent)
    if node == NULL:
        return map_extent(link, file, extent, out)
    out[0] = node[0]
    return 0


cdef void align_extent(FileExtent* extent, uint64_t start, uint64_t end,
                       uint64_t unit) noexcept nogil:
    extent.start = start // unit * unit
    extent.length = (end + unit - 1) // unit * unit - extent.start


cdef int mapping_acquire(Link* link, int file, int owner_fd, uint64_t offset, uint64_t length,
                         bint writable, void** out) noexcept nogil:
    cdef struct_stat status
    cdef Mapping* mapping = NULL
    cdef FileExtent whole
    if fstat(file, &status) < 0:
        return errno
    cdef FileExtent extent = FileExtent(status.st_dev, status.st_ino, owner_fd, 0, 0, writable)
    if S_ISREG(status.st_mode):
        align_extent(&whole, 0, status.st_size, getpagesize())
        align_extent(&extent, offset, offset + length, MAPPING_UNIT)
        extent.length = min(extent.length, whole.length - extent.start)
        find_or_map(link, file, &extent, &mapping)
    cdef int error = 0
    if mapping == NULL:  # there may still be address space for the window alone
        align_extent(&extent, offset, offset + length, getpagesize())
        error = find_or_map(link, file, &extent, &mapping)
    if not error:
        mapping.windows += 1
        out[0] = mapping.pages + (offset - extent.start)
    return error


cdef void mapping_release(Link* link, void* address) noexcept nogil:
    cdef Mapping wanted
    wanted.pages, wanted.extent.length = <char*>address, 1
    cdef Mapping* mapping = (<Mapping**>tfind(&wanted, &link.mappings_by_address, by_address))[0]
    mapping.windows -= 1
    if mapping.windows == 0:
        unmap(link, mapping)
