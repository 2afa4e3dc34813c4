from pyx.group.core.types cimport Collective

cdef extern void large_allgather(Collective* coll) noexcept nogil
