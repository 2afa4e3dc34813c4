cdef enum:
    MIN_BUFFER = 16 << 10

cdef struct Buffer:
    char* data
    size_t capacity
    size_t start
    size_t end

# Makes space for `length` more bytes at `end`. False if there is no memory.
cdef extern bint buffer_reserve(Buffer* buffer, size_t length) noexcept nogil
cdef extern void buffer_trim(Buffer* buffer) noexcept nogil
cdef extern void buffer_free(Buffer* buffer) noexcept nogil


cdef inline size_t buffered(const Buffer* buffer) noexcept nogil:
    return buffer.end - buffer.start
