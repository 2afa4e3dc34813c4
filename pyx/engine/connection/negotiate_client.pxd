from pyx.engine.core.handshake_wire cimport HandshakeMessage
from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern int client_propose_next(Connection* connection) noexcept nogil
cdef extern int client_skip_transport(Connection* connection, int code,
                                      const char* reason) noexcept nogil
cdef extern int client_check_link_timeout(Connection* connection, double elapsed) noexcept nogil
cdef extern int client_handle_message(Connection* connection,
                                      const HandshakeMessage* message) noexcept nogil
cdef extern int client_handle_reason(Connection* connection,
                                     const HandshakeMessage* message) noexcept nogil
