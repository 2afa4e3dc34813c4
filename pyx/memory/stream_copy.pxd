from libc.stdint cimport uint64_t

cdef enum:
    # Caches hold little of a transfer this large, whatever size a virtual machine reports for them.
    STREAM_COPY_THRESHOLD = 16 << 20

cdef extern void stream_copy(char* target, const char* source, uint64_t length) noexcept nogil
