from posix.uio cimport iovec

from pyx.includes.linux cimport pollfd
from transports.shm.link cimport Link

cdef extern int rings_map(Link* link, int file, int side) noexcept nogil
cdef extern void wake_peer(Link* link, unsigned events) noexcept nogil
cdef extern int ring_waker_core(void* link) noexcept nogil
cdef extern void rings_close(Link* link) noexcept nogil
cdef extern ssize_t ring_send(void* link, const iovec* pieces, int count,
                              unsigned flags) noexcept nogil
cdef extern ssize_t ring_view(void* link, const void** data) noexcept nogil
cdef extern void ring_consume(void* link, size_t length) noexcept nogil
cdef extern int ring_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern int ring_trim(void* link) noexcept nogil
