from posix.uio cimport iovec

cdef struct Pipe:
    int state
    int ends[2]

cdef struct Zerocopy:
    bint enabled
    Pipe* pipe  # only while it holds bytes, or is about to
    size_t in_pipe  # bytes that are not yet counted as sent

cdef extern ssize_t zerocopy_send(Zerocopy* zerocopy, int socket, const iovec* pieces,
                                  int count) noexcept nogil
cdef extern void zerocopy_close(Zerocopy* zerocopy) noexcept nogil

cdef extern void pipes_close_idle() noexcept nogil
