from libc.stdint cimport uint64_t

ctypedef int (*CopyPart)(void* context, uint64_t position, uint64_t length) noexcept nogil

cdef extern int parallel_copy(CopyPart copy, void* context, uint64_t position,
                              uint64_t length) noexcept nogil
