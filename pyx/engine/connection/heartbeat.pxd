from pyx.engine.core.types cimport Connection

# For the control thread, on an open connection that has a mux.
cdef extern void heartbeat_wake(Connection* connection) noexcept nogil  # its socket has an event
cdef extern void heartbeat_notice(Connection* connection) noexcept nogil  # after a control_notify
# Returns whether it wants another tick.
cdef extern bint heartbeat_tick(Connection* connection, double elapsed) noexcept nogil
