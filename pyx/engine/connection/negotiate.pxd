from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern int negotiate_start(Connection* connection) noexcept nogil
cdef extern int negotiate(Connection* connection) noexcept nogil
cdef extern int client_check_link_timeout(Connection* connection, double elapsed) noexcept nogil
