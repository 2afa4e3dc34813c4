from pyx.memory.memory_ops cimport MemoryOps

cdef extern const MemoryOps* opencl_ops() noexcept nogil
