from pyx.engine.core.handshake_wire cimport HandshakeMessage
from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern void message_init(Connection* connection, HandshakeMessage* message,
                              unsigned kind) noexcept nogil
cdef extern int message_send(Connection* connection, unsigned kind, const char* text) noexcept nogil
cdef extern int hello_send(Connection* connection) noexcept nogil
cdef extern int hello_handle(Connection* connection, const HandshakeMessage* message) noexcept nogil
cdef extern unsigned stripes_affordable() noexcept nogil
