from pyx.engine.core.types cimport Connection

# These need the control lock, and an open connection that has a mux.
cdef extern void heartbeat_wake(Connection* connection) noexcept nogil
cdef extern void heartbeat_notified(Connection* connection) noexcept nogil
cdef extern bint heartbeat_tick(Connection* connection, double elapsed) noexcept nogil
