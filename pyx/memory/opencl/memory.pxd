from pyx.memory.device_ops cimport MemoryKind

cdef extern const MemoryKind* opencl_kind() noexcept nogil
