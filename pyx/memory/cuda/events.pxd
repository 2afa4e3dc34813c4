from pyx.memory.memory_ops cimport MemoryOps

cdef extern void cuda_add_events(MemoryOps* ops) noexcept nogil
