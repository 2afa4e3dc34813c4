from pyx.memory.memory_ops cimport MemoryOps

cdef extern void opencl_add_functions(MemoryOps* ops) noexcept nogil
