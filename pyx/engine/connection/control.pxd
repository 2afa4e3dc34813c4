from libc.stdint cimport uint32_t, uint64_t

from pyx.base.epoll cimport EpollSet
from pyx.engine.core.types cimport Connection

cdef struct Control:
    EpollSet epoll_set
    bint running
    Connection* connections  # newest first
    bint any_closed  # some await freeing
    uint64_t last_request_id
    double tick  # seconds between rounds of probes
    double keepalive_at  # 0 while no link needs one
    int reserve  # a spare descriptor, so that a listener that has run out can tell a client why
    bint has_reserve

# All of these need the control lock.
cdef extern Control* control_state() noexcept nogil
cdef extern void dispatcher_notify(Connection* connection) noexcept nogil
cdef extern int reserve_restore() noexcept nogil
cdef extern bint reserve_release() noexcept nogil

cdef extern int connection_watch(Connection* connection, int descriptor,
                                 uint32_t events) noexcept nogil
cdef extern void connection_unwatch(int descriptor) noexcept nogil
cdef extern void connection_send(Connection* connection, const char* bytes, size_t count,
                                 bint must_send) noexcept nogil
cdef extern void connection_send_byte(Connection* connection, char byte) noexcept nogil

cdef extern void control_limit_tick(const Connection* connection) noexcept nogil
cdef extern void keepalive_set_timer(double time) noexcept nogil
cdef extern void keepalive_schedule(Connection* connection) noexcept nogil
