from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern void blocking_thread_start(Endpoint* ep) noexcept nogil
# How many this process has now. It needs no lock.
cdef extern int blocking_thread_count() noexcept nogil
