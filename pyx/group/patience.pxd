from pyx.group.model cimport CancelCheck

# The timeout for one part of a wait.
cdef extern double slice_of(const CancelCheck* patience) noexcept nogil
# Whether to try again after such a part. If not, `result` is final, and a failure has its text.
cdef extern bint goes_on(const CancelCheck* patience, int* result) noexcept nogil
