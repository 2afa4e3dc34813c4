"""A queue of bytes that grows for a transfer and shrinks at rest."""
from libc.stdlib cimport free, realloc
from libc.string cimport memmove


cdef bint buffer_reserve(Buffer* buffer, size_t room) noexcept nogil:
    cdef size_t held = buffered(buffer)
    cdef size_t capacity = max(held + room, 2 * held, <size_t>RESTING_BUFFER)
    cdef char* larger
    if held == 0:
        buffer.start = buffer.end = 0
    if buffer.capacity - buffer.end >= room:
        return True
    if buffer.start > 0:
        memmove(buffer.data, buffer.data + buffer.start, held)
        buffer.start, buffer.end = 0, held
    if buffer.capacity - held < room:
        larger = <char*>realloc(buffer.data, capacity)
        if larger == NULL:
            return False
        buffer.data, buffer.capacity = larger, capacity
    return True


cdef void buffer_trim(Buffer* buffer) noexcept nogil:
    if buffer.capacity > RESTING_BUFFER and buffered(buffer) == 0:
        buffer_free(buffer)


cdef void buffer_free(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0, 0)
