from libc.stdint cimport uint64_t

from pyx.memory.host cimport Allocation
from pyx.memory.memory_ops cimport Device

cdef extern bint cuda_pin(Device* device, Allocation* allocation) noexcept nogil
cdef extern void cuda_unpin(Allocation* allocation) noexcept nogil
cdef extern bint cuda_is_pinned(const void* memory, uint64_t length) noexcept nogil
