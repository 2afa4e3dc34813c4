from pyx.memory.device_ops cimport MemoryKind

cdef extern void cuda_add_marks(MemoryKind* kind) noexcept nogil
