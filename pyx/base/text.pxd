# Cuts the white space off both ends, in place.
cdef extern char* text_trim(char* text) noexcept nogil
# Adds an item to the list in `text`, after `separator` unless it is the first. False if it is full.
cdef extern bint text_join(char* text, size_t capacity, const char* separator,
                           const char* item) noexcept nogil
# Copies the first item of a list with commas, and moves `items` past it. False at the list's end.
cdef extern bint text_next(const char** items, char* item, size_t capacity) noexcept nogil
