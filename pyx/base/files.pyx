"""Reads and writes whole files."""
from libc.errno cimport EEXIST, EINTR, errno
from libc.stdlib cimport free, malloc
from libc.string cimport strchr
from posix.fcntl cimport O_CLOEXEC, O_CREAT, O_EXCL, O_NONBLOCK, O_RDONLY, O_WRONLY
from posix.stat cimport fstat, mkdir, struct_stat
from posix.unistd cimport F_OK, access, close, read, write


cdef int file_read_whole(int folder, const char* name, Bytes* content) noexcept nogil:
    cdef int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
    if file < 0:
        return -1
    cdef struct_stat status
    cdef char* data = <char*>malloc(status.st_size + 1) if fstat(file, &status) == 0 else NULL
    cdef ssize_t length = read(file, data, status.st_size) if data != NULL else -1
    close(file)
    if length < 0:
        free(data)
        return -1
    data[length] = 0
    content[0] = Bytes(data, length)
    return 0


cdef int file_write_whole(int folder, const char* name, const void* data,
                          size_t length) noexcept nogil:
    cdef int file = openat(folder, name, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0o600)
    if file < 0:
        return -1
    cdef size_t done = 0
    cdef ssize_t step
    while done < length:
        step = write(file, <const char*>data + done, length - done)
        if step < 0 and errno != EINTR:
            break
        done += max(step, 0)
    return 0 if close(file) == 0 and done == length else -1


cdef int folders_make_above(char* path) noexcept nogil:
    cdef char* slash = strchr(path + 1, c'/')
    cdef bint present
    while slash != NULL:
        slash[0] = 0
        present = access(path, F_OK) == 0 or mkdir(path, 0o700) == 0 or errno == EEXIST
        slash[0] = c'/'
        if not present:
            return -1
        slash = strchr(slash + 1, c'/')
    return 0
