"""Lists the process's mappings, from /proc/thread-self/maps, and tells which are malloc's."""
from libc.errno cimport ENOENT, ENOMEM, errno
from libc.stdint cimport uint32_t, uintptr_t
from libc.stdio cimport fclose, fopen, getline, sscanf
from libc.stdlib cimport free, malloc, strtoul
from libc.string cimport memset, strcmp, strcspn
from posix.mman cimport PROT_EXEC, PROT_READ, PROT_WRITE
from posix.stdio cimport fileno
from posix.uio cimport iovec
from posix.unistd cimport getpid

from pyx.includes.linux cimport PATH_MAX, ioctl, process_vm_readv


cdef extern from "<sys/sysmacros.h>" nogil:
    unsigned long makedev(unsigned major, unsigned minor)

# Linux's procmap_query, which older headers lack.
cdef struct Query:
    uint64_t size, flags, address
    uint64_t start, end, permissions, page_size, offset, inode
    uint32_t major, minor, path_size, build_id_size
    uint64_t path, build_id

cdef const unsigned long PROCMAP_QUERY_REQUEST = 0xC0686611

cdef enum:
    SHARED_MODE = 8  # the lower bits are PROT_*
    COVERING_OR_NEXT = 0x10
    THREAD_HEAP = 64 << 20  # its greatest size, and its alignment
    IS_MMAPPED = 2

# What a thread's heap starts with.
cdef struct HeapHeader:
    void* arena
    void* previous
    size_t size, usable_size


cdef int maps_open(MapReader* reader, char* start, char* end) noexcept nogil:
    # /proc/self is empty once the main thread has left.
    reader[0] = MapReader(file=fopen("/proc/thread-self/maps", "re"), line=NULL, capacity=PATH_MAX,
                          by_text=False, position=start, end=end)
    if reader.file == NULL:
        return -errno
    reader.line = <char*>malloc(reader.capacity)
    if reader.line == NULL:
        fclose(reader.file)
        return -ENOMEM
    return 0


cdef bint query_by_ioctl(MapReader* reader, Query* query) noexcept nogil:
    memset(query, 0, sizeof(Query))
    query.size, query.flags = sizeof(Query), COVERING_OR_NEXT
    query.address, reader.line[0] = <uintptr_t>reader.position, 0
    query.path, query.path_size = <uintptr_t>reader.line, reader.capacity
    if ioctl(fileno(reader.file), PROCMAP_QUERY_REQUEST, query) == 0:
        return True
    reader.by_text = errno != ENOENT
    return False


cdef bint query_by_text(MapReader* reader, Query* query) noexcept nogil:
    cdef char* rest
    cdef char permissions[5]
    cdef int path_at = 0
    while getline(&reader.line, &reader.capacity, reader.file) > 0:
        query.start = strtoul(reader.line, &rest, 16)
        query.end = strtoul(rest + 1, &rest, 16)
        if query.end <= <uintptr_t>reader.position:
            continue
        rest[strcspn(rest, "\n")] = 0
        if sscanf(rest, "%4s %lx %x:%x %lu %n", permissions, &query.offset, &query.major,
                  &query.minor, &query.inode, &path_at) != 5:
            break
        query.permissions = ((PROT_READ if permissions[0] == c'r' else 0)
                             | (PROT_WRITE if permissions[1] == c'w' else 0)
                             | (PROT_EXEC if permissions[2] == c'x' else 0)
                             | (SHARED_MODE if permissions[3] == c's' else 0))
        query.path = <uintptr_t>(rest + path_at)
        return True
    return False


cdef bint maps_next(MapReader* reader, Mapping* mapping) noexcept nogil:
    cdef Query query
    if reader.position >= reader.end:
        return False
    cdef bint found = not reader.by_text and query_by_ioctl(reader, &query)
    if not (found or (reader.by_text and query_by_text(reader, &query))):
        return False
    cdef char* start = <char*>query.start
    cdef char* end = <char*>query.end
    mapping.vma_start, mapping.vma_end = start, end
    mapping.start = start if start > reader.position else reader.position
    mapping.end = end if end < reader.end else reader.end
    mapping.protection = query.permissions & (PROT_READ | PROT_WRITE | PROT_EXEC)
    mapping.shared = query.permissions & SHARED_MODE != 0
    mapping.device, mapping.inode = makedev(query.major, query.minor), query.inode
    mapping.path = <char*>query.path
    mapping.file_offset = query.offset + (mapping.start - start)
    reader.position = mapping.end
    return start < reader.end


cdef void maps_close(MapReader* reader) noexcept nogil:
    free(reader.line)
    fclose(reader.file)


# Recognising the memory of glibc's malloc. A false positive costs only time.

cdef bint peek(void* copy, char* address, size_t length) noexcept nogil:
    cdef iovec ours = iovec(copy, length), theirs = iovec(address, length)
    return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == <ssize_t>length


cdef bint is_in_heap(const Mapping* mapping) noexcept nogil:
    cdef uintptr_t offset = <uintptr_t>mapping.start % THREAD_HEAP
    cdef HeapHeader header
    if strcmp(mapping.path, "[heap]") == 0:
        return True
    return (not mapping.shared and mapping.inode == 0
            and peek(&header, mapping.start - offset, sizeof(header)) and header.arena != NULL
            and offset < header.size <= header.usable_size <= THREAD_HEAP)


cdef bint is_whole_block(const Mapping* mapping) noexcept nogil:
    cdef size_t size
    return (peek(&size, mapping.start + sizeof(size), sizeof(size))
            and size == <size_t>(mapping.end - mapping.start) | IS_MMAPPED)
