from pyx.engine.core.types cimport Connection, Endpoint

# Needs the endpoint's lock.
cdef extern bint link_is_starved(const Endpoint* ep) noexcept nogil

# These need the control lock and an open connection. They lock its endpoint themselves.
cdef extern char watchdog_probe(Connection* connection, double elapsed) noexcept nogil
cdef extern void watchdog_send_counts(Connection* connection, bint suspected) noexcept nogil
cdef extern void watchdog_receive_counts(Connection* connection, char byte) noexcept nogil
cdef extern void watchdog_fail_link(Connection* connection) noexcept nogil
cdef extern void watchdog_keep_alive(Connection* connection) noexcept nogil
