from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Connection

# The daemon's side, with the control lock. A ticket names a client's socket.
cdef extern uint64_t parting_ticket(int socket) noexcept nogil
cdef extern const char* parting_reason(uint64_t ticket) noexcept nogil  # NULL for another daemon's

cdef extern void parting_await_questions() noexcept nogil  # without it

# The client's side, with the control lock. `reason` is the daemon's, or empty.
cdef extern void parting_ask(Connection* connection) noexcept nogil
cdef extern void parting_hear(Connection* connection, const char* reason) noexcept nogil
