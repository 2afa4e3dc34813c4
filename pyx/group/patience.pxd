from pyx.group.model cimport Patience

# The timeout for one part of a wait.
cdef extern double slice_of(const Patience* patience) noexcept nogil
# Whether to try again after such a part. If not, `result` is final, and a failure has its text.
cdef extern bint goes_on(const Patience* patience, int* result) noexcept nogil
