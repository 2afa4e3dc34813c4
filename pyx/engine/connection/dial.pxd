from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern int dial_start(Connection* connection) noexcept nogil
cdef extern int dial_advance(Connection* connection) noexcept nogil
cdef extern void dial_free(Connection* connection) noexcept nogil
