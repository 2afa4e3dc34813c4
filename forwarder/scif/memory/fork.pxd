# Call it before any other fork handler is installed, so that in a child it runs before they do.
cdef extern void pages_install_fork_handlers() noexcept nogil
