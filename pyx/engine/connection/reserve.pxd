# These need the control lock.
cdef extern int reserve_restore() noexcept nogil
cdef extern bint reserve_release() noexcept nogil
