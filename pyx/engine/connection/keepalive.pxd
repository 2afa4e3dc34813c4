from pyx.engine.core.types cimport Connection, Endpoint

cdef extern void control_accept(Endpoint* ep) noexcept nogil
cdef extern bint control_hang_up(Endpoint* ep) noexcept nogil

# For the control thread.
cdef extern void keepalive_configure(Connection* connection, bint may_end) noexcept nogil
cdef extern void keepalive_receive(Connection* connection) noexcept nogil
cdef extern bint keepalive_is_needed(Connection* connection) noexcept nogil
cdef extern void keepalive_probe(Connection* connection, double elapsed) noexcept nogil
cdef extern void connection_accept(Connection* connection) noexcept nogil
cdef extern void keepalive_handle(Connection* connection, const char* bytes,
                                  size_t count) noexcept nogil
cdef extern void answer_probe(Connection* connection, bint suspected) noexcept nogil
cdef extern void lose_peer(Connection* connection, int error) noexcept nogil
