from libc.stdint cimport uint64_t

from pyx.memory.memory_ops cimport Address, Share

cdef extern int cuda_share_make(const Address* memory, Share* share) noexcept nogil
cdef extern int cuda_share_open(const Share* share, Address* memory, uint64_t* before,
                                uint64_t* after) noexcept nogil
cdef extern void cuda_share_close(const Address* memory, bint linger) noexcept nogil
