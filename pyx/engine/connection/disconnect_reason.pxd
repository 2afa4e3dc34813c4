from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Connection

# The daemon's side. The first two need the control lock, and the third takes it.
cdef extern uint64_t reason_ticket(int socket) noexcept nogil
cdef extern const char* reason_lookup(uint64_t ticket) noexcept nogil
cdef extern void reason_await_queries() noexcept nogil

# The client's side, with the control lock.
cdef extern void reason_query(Connection* connection) noexcept nogil
cdef extern void reason_received(Connection* connection, const char* reason) noexcept nogil
