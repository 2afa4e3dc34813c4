from pyx.engine.connection cimport Connection

cdef extern int handshake_start_tls(Connection* connection) noexcept nogil
cdef extern void handshake_advance(Connection* connection) noexcept nogil
cdef extern bint handshake_tick(Connection* connection, double elapsed) noexcept nogil
cdef extern void handshake_conclude(Connection* connection) noexcept nogil
cdef extern void handshake_free(Connection* connection) noexcept nogil
