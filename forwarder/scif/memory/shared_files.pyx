"""Finds the file and the other users of memory that the program itself mapped MAP_SHARED."""
from libc.stdint cimport UINTPTR_MAX, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport realloc
from libc.string cimport strcmp
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, O_RDWR, open
from posix.stat cimport S_ISREG, stat, struct_stat

from forwarder.scif.memory.proc_maps cimport MapReader, maps_close, maps_next, maps_open


cdef extern from "<dirent.h>" nogil:
    ctypedef struct DIR
    struct dirent:
        char d_name[256]
    DIR* opendir(const char* path)
    dirent* readdir(DIR* folder)
    int closedir(DIR* folder)

cdef enum:
    PATH_SIZE = 320

cdef uint64_t* forked_inodes
cdef size_t forked_count
cdef bint list_complete


cdef int open_for(const char* path, bint writable) noexcept nogil:
    return open(path, O_CLOEXEC | (O_RDWR if writable else O_RDONLY))


cdef int file_reopen(int file, bint writable) noexcept nogil:
    cdef char path[PATH_SIZE]
    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", file)
    return open_for(path, writable)


cdef int open_if_same_file(const char* path, const Mapping* mapping, bint writable) noexcept nogil:
    # On an overlay the two devices differ, so there only the mapping's own path will do.
    cdef struct_stat status
    if (stat(path, &status) < 0 or not S_ISREG(status.st_mode) or status.st_ino != mapping.inode
            or (status.st_dev != mapping.device and path != mapping.path)):
        return -1
    return open_for(path, writable)


cdef int find_among_descriptors(const Mapping* mapping, bint writable) noexcept nogil:
    cdef char path[PATH_SIZE]
    cdef DIR* folder = opendir("/proc/thread-self/fd")
    cdef int file = -1
    if folder == NULL:
        return -1
    cdef dirent* entry = readdir(folder)
    while entry != NULL and file < 0:
        snprintf(path, sizeof(path), "/proc/thread-self/fd/%s", entry.d_name)
        file = open_if_same_file(path, mapping, writable)
        entry = readdir(folder)
    closedir(folder)
    return file


cdef int open_mapped_file(char* address, bint writable) noexcept nogil:
    cdef char path[PATH_SIZE]
    cdef MapReader reader
    cdef Mapping mapping
    cdef int file = -1
    if maps_open(&reader, address, address + 1) < 0:
        return -1
    if maps_next(&reader, &mapping):
        file = open_if_same_file(mapping.path, &mapping, writable)
        if file < 0:
            file = find_among_descriptors(&mapping, writable)
        if file < 0:  # this one needs privilege
            snprintf(path, sizeof(path), "/proc/self/map_files/%lx-%lx", <size_t>mapping.vma_start,
                     <size_t>mapping.vma_end)
            file = open_for(path, writable)
    maps_close(&reader)
    return file


cdef bint is_anonymous(const Mapping* mapping) noexcept nogil:
    return mapping.shared and strcmp(mapping.path, "/dev/zero (deleted)") == 0


cdef void record_shared_memory() noexcept nogil:
    global forked_inodes, forked_count, list_complete
    cdef MapReader reader
    cdef Mapping mapping
    cdef uint64_t* grown
    forked_count, list_complete = 0, maps_open(&reader, NULL, <char*>UINTPTR_MAX) == 0
    if not list_complete:
        return
    while list_complete and maps_next(&reader, &mapping):
        if is_anonymous(&mapping):
            grown = <uint64_t*>realloc(forked_inodes, (forked_count + 1) * sizeof(uint64_t))
            list_complete = grown != NULL
            if list_complete:
                grown[forked_count] = mapping.inode
                forked_inodes, forked_count = grown, forked_count + 1
    maps_close(&reader)


cdef bint has_alias(const Mapping* mapping) noexcept nogil:
    cdef MapReader reader
    cdef Mapping other
    cdef bint found = False
    if maps_open(&reader, NULL, <char*>UINTPTR_MAX) < 0:
        return True
    while not found and maps_next(&reader, &other):
        found = (other.inode == mapping.inode and is_anonymous(&other)
                 and other.start - other.file_offset != mapping.start - mapping.file_offset)
    maps_close(&reader)
    return found


cdef bint is_unshared(const Mapping* mapping) noexcept nogil:
    cdef size_t index
    if not list_complete or not is_anonymous(mapping):
        return False
    for index in range(forked_count):
        if forked_inodes[index] == mapping.inode:
            return False
    return not has_alias(mapping)
