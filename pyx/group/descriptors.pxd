from pyx.group.model cimport Group

# EMFILE if rank 0 could not hold its control links and those of the collectives.
cdef extern int check_descriptors(const Group* group) noexcept nogil
