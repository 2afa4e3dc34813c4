from pyx.group.core.types cimport Collective

cdef extern void large_allreduce(Collective* coll) noexcept nogil
