# Loads a library while the environment has the NAME=value `defaults` that it lacks. The list ends
# with NULL. With `own_copy` the library, and all that it needs, is loaded afresh.
cdef extern void* load_with(const char* path, const char** defaults, bint own_copy) noexcept nogil
