from pyx.memory.memory_ops cimport MemoryOps

cdef extern void cuda_add_compiler(MemoryOps* ops) noexcept nogil
