from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Op

# With the endpoint locked, which store_signal does not need.
cdef extern int64_t rma_copy_step(Op* op, uint64_t budget) noexcept nogil
cdef extern void store_signal(void* place, uint64_t value) noexcept nogil
