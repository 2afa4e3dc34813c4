cdef extern void tune(int connected) noexcept nogil
