# Names are relative to an open folder, as for openat. A failure returns -1 and sets errno.

cdef struct Bytes:
    char* data  # from malloc
    size_t length

# The data is followed by a NUL.
cdef extern int file_read_whole(int folder, const char* name, Bytes* content) noexcept nogil
# The file must be new, and only its owner may use it.
cdef extern int file_write_whole(int folder, const char* name, const void* data,
                                 size_t length) noexcept nogil
# Creates a path's missing parent folders, with mode 0700. It edits `path`, and then restores it.
cdef extern int folders_make_above(char* path) noexcept nogil

cdef extern from "<fcntl.h>" nogil:
    enum:
        AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_NOFOLLOW
    int openat(int folder, const char* name, int flags, ...)

cdef extern from "<unistd.h>" nogil:
    int unlinkat(int folder, const char* name, int flags)

cdef extern from "<dirent.h>" nogil:
    struct dirent:
        char d_name[256]
    int scandirat(int folder, const char* name, dirent*** entries,
                  int (*wanted)(const dirent*) noexcept nogil, void* order)
