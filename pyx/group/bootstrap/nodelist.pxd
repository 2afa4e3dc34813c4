# Of a list such as "rack[2-3]n[07,09-11],gpu1". False if it has no such node.
cdef extern bint nodelist_nth(const char* nodes, unsigned long index, char* host,
                              size_t capacity) noexcept nogil
