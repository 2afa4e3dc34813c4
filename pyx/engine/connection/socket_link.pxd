from pyx.engine.core.types cimport Connection, Handshake

# Each leaves its result in the handshake's `transport` and `link`. They need the control lock.
cdef extern int socket_link_open(Connection* connection) noexcept nogil
cdef extern int socket_link_encrypt(Handshake* handshake) noexcept nogil
cdef extern int socket_link_start(Connection* connection, const unsigned char* token) noexcept nogil
