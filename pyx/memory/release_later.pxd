from pyx.memory.memory_ops cimport Address

# `is_ours` is true for our own allocation, and false for memory from ipc_open.
cdef extern void device_release_later(const Address* memory, bint is_ours) noexcept nogil
