from pyx.group.core.types cimport Group

# EMFILE if rank 0 could not hold its control connections and those of the collectives.
cdef extern int check_descriptors(const Group* group) noexcept nogil
