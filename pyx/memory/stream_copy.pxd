from libc.stdint cimport uint64_t

cdef enum:
    # Caches hold little of a transfer this large, whatever size a virtual machine reports for them.
    OUTGROWS_CACHE = 16 << 20

cdef extern void copy_uncached(char* target, const char* source, uint64_t length) noexcept nogil
