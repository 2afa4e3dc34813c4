from pyx.engine.core.types cimport Connection, Endpoint

cdef extern bint is_starved(const Endpoint* ep) noexcept nogil  # with its lock

# For the control thread, on an open connection.
cdef extern char watchdog_probe(Connection* connection, double elapsed) noexcept nogil
cdef extern void watchdog_answer(Connection* connection, bint suspected) noexcept nogil
cdef extern void watchdog_receive_counts(Connection* connection, char byte) noexcept nogil
cdef extern void watchdog_give_up(Connection* connection) noexcept nogil
cdef extern void watchdog_keep_alive(Connection* connection) noexcept nogil
