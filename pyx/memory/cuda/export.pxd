# How one process describes its CUDA memory to another.
from libc.stdint cimport uint64_t

from pyx.memory.cuda.api cimport IpcHandle
from pyx.memory.memory_ops cimport IpcKey

# A whole allocation, or a run of virtual memory's chunks, as its owner sees it.
cdef struct Export:
    uint64_t process
    uint64_t buffer  # CUDA's id, which is never used again. For a run it stands for all the chunks'
    char* base
    size_t size
    uint64_t is_virtual
    IpcHandle handle  # for a run, it starts with the secret that the owner asks for

# What IpcKey.key holds.
cdef struct Key:
    Export allocation
    uint64_t offset

cdef extern bint export_is_ours(const Export* allocation) noexcept nogil
# For one of ours: whether the memory is still what it was.
cdef extern bint export_is_current(const Export* allocation) noexcept nogil
