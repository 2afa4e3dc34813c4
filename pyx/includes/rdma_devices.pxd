# Tells whether this machine has an RDMA device.
cdef extern from "<glob.h>" nogil:
    ctypedef struct glob_t:
        size_t gl_pathc
        char** gl_pathv
    int glob(const char* pattern, int flags, void* on_error, glob_t* found)
    void globfree(glob_t* found)


cdef inline bint has_rdma_device() noexcept nogil:
    """Asks the kernel, so that no library has to be loaded."""
    cdef glob_t found
    cdef bint any_found = glob("/sys/class/infiniband/*", 0, NULL, &found) == 0
    globfree(&found)
    return any_found
