"""String helpers that the locale has no say in."""
from libc.stdio cimport snprintf
from libc.string cimport strchr, strlen, strspn


cdef char* text_trim(char* text) noexcept nogil:
    cdef const char* spaces = " \t\r\n"
    text += strspn(text, spaces)
    cdef size_t length = strlen(text)
    while length > 0 and strchr(spaces, text[length - 1]) != NULL:
        length -= 1
    text[length] = 0
    return text


cdef bint text_join(char* text, size_t capacity, const char* separator,
                    const char* item) noexcept nogil:
    cdef size_t used = strlen(text)
    if used == 0:
        separator = ""
    return <size_t>snprintf(text + used, capacity - used, "%s%s", separator, item) < capacity - used
