from posix.uio cimport iovec

cdef struct Lender:
    bint allowed
    bint open
    int pipe[2]
    size_t held  # in the pipe, and not yet counted as sent

cdef extern bint lender_open(Lender* lender) noexcept nogil
cdef extern ssize_t lender_send(Lender* lender, int socket, const iovec* pieces,
                                int count) noexcept nogil
cdef extern void lender_close(Lender* lender) noexcept nogil
