from libc.stdint cimport uint64_t

ctypedef int (*CopyPart)(void* context, uint64_t position, uint64_t length) noexcept nogil

cdef extern int copy_shared(CopyPart copy, void* context, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern void copier_after_fork() noexcept nogil
