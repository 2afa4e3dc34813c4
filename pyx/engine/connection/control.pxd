from libc.stdint cimport uint32_t

from pyx.engine.connection.types cimport Connection, Phase
from pyx.engine.core.types cimport Terms

cdef extern void control_lock() noexcept nogil
cdef extern void control_unlock() noexcept nogil
cdef extern void control_after_fork() noexcept nogil
cdef extern void control_expect() noexcept nogil
cdef extern void control_notify() noexcept nogil

# With the control lock.
cdef extern int connection_new(Phase phase, Terms* terms, Connection** out) noexcept nogil
cdef extern Connection* first_connection() noexcept nogil
cdef extern int connection_watch(Connection* connection, int descriptor,
                                 uint32_t events) noexcept nogil
cdef extern void connection_unwatch(int descriptor) noexcept nogil
cdef extern void control_pace(const Connection* connection) noexcept nogil
cdef extern void control_keep_alive(Connection* connection) noexcept nogil
cdef extern void connection_send(Connection* connection, const char* words,
                                 size_t count) noexcept nogil
cdef extern void connection_say(Connection* connection, char word) noexcept nogil
cdef extern void connection_close(Connection* connection, int error) noexcept nogil
