cdef extern int reserve_restore() noexcept nogil
cdef extern bint reserve_spend() noexcept nogil
