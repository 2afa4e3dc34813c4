from pyx.memory.memory_ops cimport MemoryOps

cdef extern const MemoryOps* cuda_ops() noexcept nogil
