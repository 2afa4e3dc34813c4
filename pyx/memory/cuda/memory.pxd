from pyx.memory.device_ops cimport MemoryKind

cdef extern const MemoryKind* cuda_kind() noexcept nogil
