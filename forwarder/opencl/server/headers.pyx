"""Writes the client's headers into a temporary folder for the compiler."""
from libc.stdio cimport FILE, fclose, fopen, fwrite, remove, snprintf
from libc.stdlib cimport getenv
from libc.string cimport strchr, strpbrk, strstr
from posix.stat cimport mkdir
from posix.stdlib cimport mkdtemp

from forwarder.opencl.common.serialize cimport Record, info_next, record_data
from forwarder.opencl.protocol cimport HEADER_NAME, HEADER_TEXT
from pyx.includes.linux cimport PATH_MAX


cdef extern from "<ftw.h>" nogil:
    enum:
        FTW_DEPTH, FTW_PHYS
    int nftw(const char* folder, void* visit, int descriptors, int flags)


cdef bint write_header(const char* folder, const char* name, const Record* text) noexcept nogil:
    cdef char path[PATH_MAX]
    if strstr(name, "../") or snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX:
        return False
    cdef char* slash = strchr(&path[1], c'/')
    while slash != NULL:
        slash[0] = 0
        mkdir(path, 0o700)
        slash[0] = c'/'
        slash = strchr(slash + 1, c'/')
    cdef FILE* file = fopen(path, "we")
    if file == NULL:
        return False
    cdef bint whole = fwrite(record_data(text), 1, text.size, file) == text.size
    return fclose(file) == 0 and whole


cdef bint make_folder(char* folder) noexcept nogil:
    cdef const char* base = getenv("TMPDIR")
    if base == NULL or base[0] != c'/' or strpbrk(base, " \t\"'\\"):  # it goes in an option
        base = "/tmp"
    snprintf(folder, PATH_MAX, "%s/skiff-headers-XXXXXX", base)
    if mkdtemp(folder) == NULL:
        folder[0] = 0
    return folder[0]


cdef bint headers_write(const Bytes* info, char* folder) noexcept nogil:
    cdef const Record* record = info_next(info, NULL)
    cdef const char* name = ""
    folder[0] = 0
    while record != NULL:
        if record.name == HEADER_NAME:
            name = record_data(record)
        elif record.name == HEADER_TEXT and not ((folder[0] or make_folder(folder))
                                                 and write_header(folder, name, record)):
            return False
        record = info_next(info, record)
    return True


cdef int remove_one(const char* path, const void* status, int kind, void* place) noexcept nogil:
    return remove(path)


cdef void headers_remove(const char* folder) noexcept nogil:
    if folder[0]:
        nftw(folder, <void*>remove_one, 8, FTW_DEPTH | FTW_PHYS)
