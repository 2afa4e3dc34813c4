cdef extern bint mappings_are_short() noexcept nogil
cdef extern int shortage() noexcept nogil
