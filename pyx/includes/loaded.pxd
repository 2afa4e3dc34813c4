# The libraries that this process has loaded.
cdef extern from "<link.h>" nogil:
    struct dl_phdr_info:
        const char* dlpi_name
    int dl_iterate_phdr(int (*visit)(dl_phdr_info*, size_t, void*) noexcept nogil, void* context)
