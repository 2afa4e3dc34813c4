from pyx.engine.core.types cimport Buffer

cdef enum:
    RESTING_BUFFER = 16 << 10

cdef extern bint buffer_reserve(Buffer* buffer, size_t room) noexcept nogil
cdef extern void buffer_trim(Buffer* buffer) noexcept nogil
cdef extern void buffer_free(Buffer* buffer) noexcept nogil


cdef inline size_t buffered(const Buffer* buffer) noexcept nogil:
    return buffer.end - buffer.start
