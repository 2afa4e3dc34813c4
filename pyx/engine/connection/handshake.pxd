from pyx.engine.core.types cimport Connection, Purpose

# All of these need the control lock. The life of a handshake:
cdef extern int handshake_start_tls(Connection* connection, bint as_server) noexcept nogil
cdef extern void handshake_advance(Connection* connection) noexcept nogil
cdef extern bint handshake_tick(Connection* connection, double elapsed) noexcept nogil
cdef extern void handshake_finish(Connection* connection) noexcept nogil
cdef extern void handshake_free(Connection* connection) noexcept nogil

# Further connections, for a stripe or a disconnect reason.
cdef extern int handshake_dial_again(Connection* owner, Purpose purpose, const unsigned char* key,
                                     Connection** out) noexcept nogil
cdef extern int socket_receive(Connection* connection, void* data, size_t length,
                               int flags) noexcept nogil
