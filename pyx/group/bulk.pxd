from pyx.group.model cimport Run

cdef extern void move_in_bulk(Run* run) noexcept nogil
