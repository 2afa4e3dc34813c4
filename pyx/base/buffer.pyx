"""A byte queue that grows on demand, and can be trimmed when it is empty."""
from libc.stdlib cimport free, realloc
from libc.string cimport memmove


cdef bint buffer_reserve(Buffer* buffer, size_t length) noexcept nogil:
    cdef size_t used = buffered(buffer)
    cdef size_t capacity = max(used + length, 2 * used, <size_t>MIN_BUFFER)
    cdef char* larger
    if used == 0:
        buffer.start = buffer.end = 0
    if buffer.capacity - buffer.end >= length:
        return True
    if buffer.start > 0:
        memmove(buffer.data, buffer.data + buffer.start, used)
        buffer.start, buffer.end = 0, used
    if buffer.capacity - used < length:
        larger = <char*>realloc(buffer.data, capacity)
        if larger == NULL:
            return False
        buffer.data, buffer.capacity = larger, capacity
    return True


cdef void buffer_trim(Buffer* buffer) noexcept nogil:
    if buffer.capacity > MIN_BUFFER and buffered(buffer) == 0:
        buffer_free(buffer)


cdef void buffer_free(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0, 0)
