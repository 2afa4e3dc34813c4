from pyx.engine.core.types cimport Endpoint

ctypedef bint (*Condition)(Endpoint* ep, void* subject) noexcept nogil

# Both are called, and return, with the endpoint locked.
cdef extern bint poll_until(Endpoint* ep, Condition ready, void* subject,
                            double deadline) noexcept nogil
cdef extern int wait_until(Endpoint* ep, Condition ready, void* subject,
                           double deadline) noexcept nogil
