from libc.stdint cimport uint64_t

ctypedef void (*Task)(void* context) noexcept nogil
ctypedef int (*CopyPart)(void* context, uint64_t position, uint64_t length) noexcept nogil

cdef extern void run_both(Task ours, Task theirs, void* context) noexcept nogil
cdef extern int copy_shared(CopyPart copy, void* context, uint64_t position,
                            uint64_t length) noexcept nogil
