from pyx.group.model cimport Run

cdef extern const char* collective_name(unsigned kind) noexcept nogil
# Returns True if that was all of the call: it was small, or it has failed.
cdef extern bint agree(Run* run) noexcept nogil
# Returns once every rank has come this far in the collective.
cdef extern void confirm(Run* run) noexcept nogil
