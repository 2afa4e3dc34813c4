# These return NULL on failure. A forked child does not inherit the pages of map_unforked.
cdef extern char* map_private(size_t length) noexcept nogil
cdef extern char* map_shared(size_t length) noexcept nogil
cdef extern char* map_unforked(size_t length) noexcept nogil
# A second mapping of shared pages, at `place` or, if that is NULL, anywhere.
cdef extern char* map_again(char* shared, size_t length, char* place) noexcept nogil

cdef extern bint move_mapping(char* source, size_t length, int protection,
                              char* place) noexcept nogil
