"""Recognises the memory of glibc's malloc. A false positive costs only time."""
from libc.stdint cimport uintptr_t
from libc.string cimport strcmp
from posix.uio cimport iovec
from posix.unistd cimport getpid

from pyx.includes.linux cimport process_vm_readv

cdef enum:
    THREAD_HEAP = 64 << 20  # its greatest size, and its alignment
    IS_MMAPPED = 2

# What a thread's heap starts with.
cdef struct HeapHeader:
    void* arena
    void* previous
    size_t size, usable_size


cdef bint peek(void* copy, char* address, size_t length) noexcept nogil:
    cdef iovec ours = iovec(copy, length), theirs = iovec(address, length)
    return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == <ssize_t>length


cdef bint is_in_heap(const Mapping* mapping) noexcept nogil:
    cdef uintptr_t offset = <uintptr_t>mapping.start % THREAD_HEAP
    cdef HeapHeader header
    if strcmp(mapping.path, "[heap]") == 0:
        return True
    return (not mapping.shared and mapping.inode == 0
            and peek(&header, mapping.start - offset, sizeof(header)) and header.arena != NULL
            and offset < header.size <= header.usable_size <= THREAD_HEAP)


cdef bint is_whole_block(const Mapping* mapping) noexcept nogil:
    cdef size_t size
    return (peek(&size, mapping.start + sizeof(size), sizeof(size))
            and size == <size_t>(mapping.end - mapping.start) | IS_MMAPPED)
