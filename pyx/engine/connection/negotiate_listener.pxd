from pyx.engine.core.handshake_wire cimport HandshakeMessage
from pyx.engine.core.types cimport Connection

# These need the control lock.
cdef extern int listener_decline(Connection* connection, int result) noexcept nogil
cdef extern int listener_admit(Connection* connection) noexcept nogil
cdef extern int listener_handle_message(Connection* connection,
                                        const HandshakeMessage* message) noexcept nogil
cdef extern int listener_send_reason(Connection* connection,
                                     const HandshakeMessage* message) noexcept nogil
