"""The control thread's state: its connections, epoll set, timers and spare descriptor."""
from pyx.base.epoll cimport epoll_set_add, epoll_set_remove
from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track, fork_zero_in_child
from pyx.base.tls cimport tls_send
from pyx.engine.core.handshake_wire cimport CONTROL_ACCEPT, CONTROL_REFUSE
from pyx.engine.core.locks cimport check_control_locked
from pyx.engine.link.mux cimport mux_send_control
from pyx.includes.keepalive cimport keepalive_interval
from pyx.includes.linux cimport EFD_CLOEXEC, MSG_NOSIGNAL, eventfd, eventfd_write, retried, send
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now

cdef const int TICKS_PER_TIMEOUT = 10
cdef const double MIN_TICK = 0.005

cdef Control control


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&control, sizeof(control))


cdef Control* control_state() noexcept nogil:
    check_control_locked()
    return &control


cdef int reserve_restore() noexcept nogil:
    """No client is admitted while this fails."""
    check_control_locked()
    if not control.has_reserve:
        control.reserve = descriptor_track(eventfd(0, EFD_CLOEXEC))
        control.has_reserve = control.reserve >= 0
    return 0 if control.has_reserve else fail_system("there is no room for another connection")


cdef bint reserve_release() noexcept nogil:
    """Closes the spare descriptor, if there is one."""
    if not control.has_reserve:
        return False
    descriptor_close(control.reserve)
    control.has_reserve = False
    return True


cdef int connection_watch(Connection* connection, int descriptor, uint32_t events) noexcept nogil:
    check_control_locked()
    return epoll_set_add(&control.epoll_set, descriptor, events, connection)


cdef void connection_unwatch(int descriptor) noexcept nogil:
    if descriptor >= 0:
        epoll_set_remove(&control.epoll_set, descriptor)


cdef void connection_send(Connection* connection, const char* bytes, size_t count,
                          bint must_send) noexcept nogil:
    """Sends control bytes. Without `must_send`, it drops them rather than wait for a lock."""
    check_control_locked()
    # If this fails the socket has ended, and reading it will say so.
    if connection.mux != NULL:
        mux_send_control(connection.mux, bytes, count, must_send)
    elif connection.tls != NULL:
        tls_send(connection.tls, bytes, count)
    else:
        retried(send(connection.socket, bytes, count, MSG_NOSIGNAL))


cdef void connection_send_byte(Connection* connection, char byte) noexcept nogil:
    connection_send(connection, &byte, 1, byte == CONTROL_ACCEPT or byte == CONTROL_REFUSE)


cdef void control_limit_tick(const Connection* connection) noexcept nogil:
    """Shortens the tick to suit the connection's peer_timeout, and its peer's."""
    cdef double timeout = min(connection.peer_timeout,
                              connection.heartbeat.peer_timeout or connection.peer_timeout)
    control.tick = min(control.tick, max(timeout / TICKS_PER_TIMEOUT, MIN_TICK))


cdef void keepalive_set_timer(double time) noexcept nogil:
    control.keepalive_at = min(control.keepalive_at, time) if control.keepalive_at else time


cdef void keepalive_schedule(Connection* connection) noexcept nogil:
    """Schedules the next request that the peer send a frame on the link."""
    connection.watchdog.keepalive_at = now() + keepalive_interval(connection.peer_timeout)
    keepalive_set_timer(connection.watchdog.keepalive_at)


cdef void dispatcher_notify(Connection* connection) noexcept nogil:
    """Queues a connection request for the daemon to admit or refuse."""
    control.last_request_id += 1
    connection.handshake.request_id = control.last_request_id
    eventfd_write(connection.parent.role.event_fd, 1)
