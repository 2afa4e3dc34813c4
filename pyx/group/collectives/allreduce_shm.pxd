from pyx.group.core.types cimport Collective

cdef extern void allreduce_shm(Collective* coll) noexcept nogil
