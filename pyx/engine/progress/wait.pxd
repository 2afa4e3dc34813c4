from pyx.engine.core.types cimport Endpoint

ctypedef bint (*Condition)(Endpoint* ep, void* subject) noexcept nogil

# With the endpoint locked. Both unlock it meanwhile, and test the condition with it locked.
cdef extern bint poll_until(Endpoint* ep, Condition ready, void* subject,
                            double deadline) noexcept nogil
cdef extern int wait_until(Endpoint* ep, Condition ready, void* subject,
                           double deadline) noexcept nogil
