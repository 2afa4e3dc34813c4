from pyx.group.core.types cimport Collective

cdef extern const char* collective_name(unsigned kind) noexcept nogil
# Returns True if that was the whole collective: the data was small, or it has failed.
cdef extern bint recursive_doubling(Collective* coll) noexcept nogil
# Returns once every rank has come this far in the collective.
cdef extern void closing_barrier(Collective* coll) noexcept nogil
