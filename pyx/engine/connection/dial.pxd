from pyx.engine.core.types cimport Connection
from pyx.includes.linux cimport sockaddr, socklen_t

cdef extern int dial_start(Connection* connection) noexcept nogil
# In place of dial_start, for one address that is known already.
cdef extern int dial_address(Connection* connection, const sockaddr* address,
                             socklen_t length) noexcept nogil
# 0 once the connection has its socket, watched for input, and the handshake has the peer's address.
cdef extern int dial_advance(Connection* connection) noexcept nogil
cdef extern void dial_free(Connection* connection) noexcept nogil
