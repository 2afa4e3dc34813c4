from pyx.group.core.types cimport Collective

cdef extern void large_broadcast(Collective* coll) noexcept nogil
