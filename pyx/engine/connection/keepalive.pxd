from pyx.engine.core.types cimport Connection, Endpoint

# These need the control lock.
cdef extern void keepalive_configure(Connection* connection, bint may_end) noexcept nogil
cdef extern void keepalive_receive(Connection* connection) noexcept nogil
cdef extern void keepalive_handle(Connection* connection, const char* bytes,
                                  size_t count) noexcept nogil
cdef extern bint keepalive_is_needed(Connection* connection) noexcept nogil
cdef extern void keepalive_probe(Connection* connection, double elapsed) noexcept nogil
cdef extern void keepalive_respond(Connection* connection, bint suspected) noexcept nogil
cdef extern void connection_lost(Connection* connection, int error) noexcept nogil
cdef extern void connection_accept(Connection* connection) noexcept nogil

# These take it. Call them with no lock held.
cdef extern void control_accept(Endpoint* ep) noexcept nogil
cdef extern bint control_hang_up(Endpoint* ep) noexcept nogil
