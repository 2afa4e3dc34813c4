from posix.uio cimport iovec

from pyx.includes.linux cimport pollfd
from transports.tcp.zerocopy cimport Zerocopy

cdef struct Stream:
    int socket
    Zerocopy zerocopy

cdef extern ssize_t stream_send(void* stream, const iovec* pieces, int count,
                                unsigned flags) noexcept nogil
cdef extern ssize_t stream_recv(void* stream, const iovec* pieces, int count) noexcept nogil
cdef extern int stream_arm(void* stream, unsigned wake, pollfd* wait) noexcept nogil
cdef extern void stream_close(void* stream) noexcept nogil
