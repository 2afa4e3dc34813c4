# Call it before any other fork handler is installed, so that in a child it runs before they do.
cdef extern void guard_pages_across_fork() noexcept nogil
