from libc.stdint cimport uint32_t, uint64_t

from pyx.base.epoll cimport EpollSet
from pyx.engine.core.types cimport Connection

cdef struct Control:
    EpollSet epoll_set
    bint running
    Connection* connections  # newest first
    bint any_closed
    uint64_t last_request_id
    double tick
    double keepalive_at  # 0 while no link needs one

# All of these need the control lock.
cdef extern Connection* first_connection() noexcept nogil
cdef extern int connection_watch(Connection* connection, int descriptor,
                                 uint32_t events) noexcept nogil
cdef extern void connection_unwatch(int descriptor) noexcept nogil
cdef extern void control_pace(const Connection* connection) noexcept nogil
cdef extern void control_keep_alive(Connection* connection) noexcept nogil
cdef extern void connection_send_byte(Connection* connection, char byte) noexcept nogil
cdef extern Control* control_state() noexcept nogil
cdef extern void control_slow_down() noexcept nogil
cdef extern void plan_keepalive(double time) noexcept nogil
cdef extern void dispatcher_notify(Connection* connection) noexcept nogil
cdef extern void connection_send(Connection* connection, const char* bytes, size_t count,
                                 bint surely) noexcept nogil
