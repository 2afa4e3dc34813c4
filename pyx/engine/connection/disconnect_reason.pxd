from libc.stdint cimport uint64_t

from pyx.engine.connection.types cimport Connection
from pyx.engine.core.types cimport Endpoint

# The daemon's side, with the control lock. A ticket names a client's socket.
cdef extern uint64_t parting_ticket(int socket) noexcept nogil
cdef extern const char* parting_reason(uint64_t ticket) noexcept nogil  # NULL for another daemon's

cdef extern void parting_await_questions() noexcept nogil  # without it

# The client's side, with the control lock. `reason` is the daemon's, or empty.
cdef extern void parting_ask(Connection* connection) noexcept nogil
cdef extern void parting_hear(Connection* connection, const char* reason) noexcept nogil

# Records that the peer has gone, and why if its daemon says. Returns -ECONNRESET.
cdef extern int fail_peer_gone(Endpoint* ep) noexcept nogil
