from pyx.engine.core.handshake_wire cimport HandshakeMessage
from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern const char* our_choices(Connection* connection) noexcept nogil
cdef extern void message_init(Connection* connection, HandshakeMessage* message,
                              unsigned kind) noexcept nogil
cdef extern int message_send(Connection* connection, unsigned kind, const char* text) noexcept nogil
