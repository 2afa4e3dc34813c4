from libc.stdint cimport uint64_t

from transports.shm.link cimport Link

# Returns 0 or a positive errno value. `owner_fd` is the file's descriptor in the peer.
cdef extern int mapping_acquire(Link* link, int file, int owner_fd, uint64_t offset,
                                uint64_t length, bint writable, void** out) noexcept nogil
cdef extern void mapping_release(Link* link, void* address) noexcept nogil
