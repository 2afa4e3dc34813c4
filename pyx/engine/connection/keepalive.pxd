from pyx.engine.core.types cimport Connection, Endpoint

cdef extern void control_accept(Endpoint* ep) noexcept nogil
cdef extern bint control_hang_up(Endpoint* ep) noexcept nogil

# For the control thread.
cdef extern void liveness_keep_alive(Connection* connection, bint may_end) noexcept nogil
cdef extern void liveness_hear(Connection* connection) noexcept nogil
cdef extern bint liveness_needs_probing(Connection* connection) noexcept nogil
cdef extern void liveness_probe(Connection* connection, double elapsed) noexcept nogil
cdef extern void liveness_accept(Connection* connection) noexcept nogil
cdef extern void liveness_take(Connection* connection, const char* words,
                               size_t count) noexcept nogil
cdef extern void answer_probe(Connection* connection, bint suspected) noexcept nogil
cdef extern void lose_peer(Connection* connection, int error) noexcept nogil
