from posix.uio cimport iovec

from transports.tcp.pipes cimport Pipe

cdef struct Lender:
    bint allowed
    Pipe* pipe  # only while it holds bytes, or is about to
    size_t held  # in the pipe, and not yet counted as sent

cdef extern ssize_t lender_send(Lender* lender, int socket, const iovec* pieces,
                                int count) noexcept nogil
cdef extern void lender_close(Lender* lender) noexcept nogil
