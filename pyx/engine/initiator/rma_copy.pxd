from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Op

cdef extern void choose_path(Op* op) noexcept nogil
cdef extern int64_t rma_copy_step(Op* op, uint64_t budget) noexcept nogil
cdef extern void store_signal(void* place, uint64_t value) noexcept nogil
