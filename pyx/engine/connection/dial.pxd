from pyx.engine.core.types cimport Connection
from pyx.includes.linux cimport sockaddr, socklen_t

# These need the control lock.
cdef extern int dial_start(Connection* connection) noexcept nogil
cdef extern int dial_address(Connection* connection, const sockaddr* address,
                             socklen_t length) noexcept nogil
cdef extern int dial_advance(Connection* connection) noexcept nogil
cdef extern void dial_free(Connection* connection) noexcept nogil
