from pyx.memory.memory_ops cimport Address

# It is our own allocation, or else one that ipc_open gave.
cdef extern void device_release_later(const Address* memory, bint is_ours) noexcept nogil
