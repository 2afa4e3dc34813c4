from libc.stdint cimport uint64_t

from pyx.memory.memory_ops cimport Address, IpcKey

cdef extern int cuda_ipc_export(const Address* memory, IpcKey* ipc_key) noexcept nogil
cdef extern int cuda_ipc_open(const IpcKey* ipc_key, Address* memory, uint64_t* before,
                              uint64_t* after) noexcept nogil
cdef extern void cuda_ipc_close(const Address* memory, bint linger) noexcept nogil
