from libc.stdint cimport uint64_t

from transports.rdma.link cimport Link
from transports.rdma.verbs cimport ibv_mr

# A registration that the engine keeps between transfers.
cdef struct KeptBuffer:
    ibv_mr* mr
    bint is_writable

# NULL leaves the cause in errno.
cdef extern ibv_mr* register_mr(Link* link, void* memory, uint64_t length,
                                unsigned mr_access) noexcept nogil
cdef extern void* buffer_register(void* link, void* memory, uint64_t length) noexcept nogil
cdef extern void buffer_deregister(void* kept) noexcept nogil
# For memory that only makes transfers faster. Says whether that much more may be locked for it.
cdef extern bint optional_memory_add(uint64_t length) noexcept nogil
cdef extern void optional_memory_remove(uint64_t length) noexcept nogil
