# Takes over a socket that the keeper has accepted.
cdef extern void visit_start(int socket) noexcept nogil
cdef extern void visits_after_fork() noexcept nogil
