from pyx.engine.connection cimport Connection

cdef extern int dial_start(Connection* connection) noexcept nogil
# 0 once the connection has its socket, watched for input, and the handshake has the peer's address.
cdef extern int dial_advance(Connection* connection) noexcept nogil
cdef extern void dial_free(Connection* connection) noexcept nogil
