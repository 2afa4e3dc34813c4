from pyx.engine.core.types cimport Endpoint

# For the runner, while it is away.
cdef extern int resident_admit(Endpoint* ep) noexcept nogil

# With the endpoint locked.
cdef extern int take_recall(Endpoint* ep) noexcept nogil
cdef extern void residents_stop(Endpoint* ep) noexcept nogil
