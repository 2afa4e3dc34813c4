from pyx.group.model cimport Run

cdef extern void reduce_in_slices(Run* run) noexcept nogil
