"""String helpers that do not depend on the locale."""
from libc.stdio cimport snprintf
from libc.string cimport strcspn, strlen, strncmp


cdef size_t space_width(const char* text) noexcept nogil:
    if strncmp(text, b"\xc2\xa0", 2) == 0:  # a no-break space, as pasted from a web page
        return 2
    return text[0] in b" \t\r\n"


cdef char* text_trim(char* text) noexcept nogil:
    while space_width(text) > 0:
        text += space_width(text)
    cdef size_t length = 0
    cdef size_t at = 0
    while text[at] != 0:
        if space_width(text + at) > 0:
            at += space_width(text + at)
        else:
            at += 1
            length = at
    text[length] = 0
    return text


cdef bint text_join(char* text, size_t capacity, const char* separator,
                    const char* item) noexcept nogil:
    cdef size_t used = strlen(text)
    if used == 0:
        separator = ""
    return <size_t>snprintf(text + used, capacity - used, "%s%s", separator, item) < capacity - used


cdef bint text_next(const char** items, char* item, size_t capacity) noexcept nogil:
    cdef const char* start = items[0]
    cdef int length = strcspn(start, ",")
    snprintf(item, capacity, "%.*s", length, start)
    items[0] = start + length + (start[length] != 0)
    return start[0] != 0
