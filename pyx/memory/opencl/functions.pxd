from pyx.memory.device_ops cimport MemoryKind

cdef extern void opencl_add_functions(MemoryKind* kind) noexcept nogil
