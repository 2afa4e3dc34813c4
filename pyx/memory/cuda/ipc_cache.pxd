from libc.stdint cimport uint64_t

from pyx.memory.cuda.api cimport IpcHandle
from pyx.memory.memory_ops cimport Device

# A whole allocation, as its owner sees it.
cdef struct Export:
    uint64_t process, buffer
    char* base
    size_t size
    IpcHandle handle

cdef extern int import_hold(Device* device, const Export* allocation, char** base) noexcept nogil
# `memory` is anywhere in the allocation. Nothing happens if it is this process's own.
cdef extern void import_drop(const char* memory, bint linger) noexcept nogil
