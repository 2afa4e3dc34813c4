from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Connection

# The daemon's side, with the control lock. A ticket names a client's socket.
cdef extern uint64_t reason_ticket(int socket) noexcept nogil
cdef extern const char* reason_lookup(uint64_t ticket) noexcept nogil  # NULL for another daemon's

cdef extern void reason_await_queries() noexcept nogil  # without it

# The client's side, with the control lock. `reason` is the daemon's, or empty.
cdef extern void reason_query(Connection* connection) noexcept nogil
cdef extern void reason_received(Connection* connection, const char* reason) noexcept nogil
