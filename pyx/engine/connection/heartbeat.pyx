"""Detects a dead peer when probes share the socket with data, as they do on tcp.

A probe can wait behind data that is slow, or that the peer is too busy to read. So any byte from
the peer counts as a response, and a side with data arriving or unread responds unasked.

The control thread watches the socket only while it is idle, since watching slows each packet.
"""
from libc.errno cimport ECONNRESET, EHOSTDOWN
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from pyx.engine.connection.control cimport connection_unwatch, connection_watch
from pyx.engine.connection.keepalive cimport connection_lost, keepalive_handle, keepalive_respond
from pyx.engine.connection.watchdog cimport link_is_starved
from pyx.engine.core.locks cimport endpoint_lock_timed, endpoint_unlock
from pyx.engine.core.types cimport Endpoint, Heartbeat
from pyx.engine.core.wakeup cimport control_start_probes, progress_wake
from pyx.engine.link.mux cimport (
    MUX_CONTROL, mux_delivered, mux_has_control, mux_has_sent, mux_poll, mux_received,
    mux_send_control, mux_take_control,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport (
    EPOLLIN, IPPROTO_TCP, POLLERR, POLLHUP, POLLIN, POLLRDHUP, getsockopt, poll, pollfd, socklen_t,
)


cdef extern from "<netinet/tcp.h>" nogil:
    enum:
        TCP_INFO
    struct tcp_info:
        uint8_t tcpi_retransmits
        uint32_t tcpi_unacked

# Why input on the socket is unread.
cdef enum Backlog:
    NO_BACKLOG
    BEHIND_STRIPES  # an earlier payload has yet to arrive on the stripes
    BUSY  # this side has not got to it


cdef short socket_events(const Connection* connection) noexcept nogil:
    cdef pollfd socket = pollfd(connection.socket, POLLIN | POLLRDHUP, 0)
    poll(&socket, 1, 0)
    return socket.revents


cdef Backlog read_control_bytes(Connection* connection) noexcept nogil:
    """Handles the control bytes that have arrived, and returns whether input is left unread."""
    cdef Endpoint* ep = connection.endpoint
    cdef char bytes[MUX_CONTROL]
    cdef Backlog backlog = NO_BACKLOG
    if not endpoint_lock_timed(ep):
        return BUSY if socket_events(connection) or mux_has_control(connection.mux) else NO_BACKLOG
    cdef int holds_data = mux_poll(connection.mux) if ep.link.handle != NULL and not ep.error else 0
    if holds_data > 0:
        backlog = BEHIND_STRIPES if ep.pipeline.rx_stripes.active and link_is_starved(ep) else BUSY
    if holds_data != 0:
        progress_wake(ep)  # the data is buffered now, so epoll will not report it
    cdef size_t count = mux_take_control(connection.mux, bytes)
    endpoint_unlock(ep)
    keepalive_handle(connection, bytes, count)
    return backlog


cdef void update_epoll(Connection* connection) noexcept nogil:
    cdef uint32_t events = 0 if connection.heartbeat.active else EPOLLIN | POLLRDHUP  # as in epoll
    if atomic_get(&connection.endpoint.progress.broken):
        events = POLLRDHUP
    if connection.peer_closed:
        events = 0
    if events == connection.heartbeat.events:
        return
    connection_unwatch(connection.socket)
    if events and connection_watch(connection, connection.socket, events) < 0:
        connection.heartbeat.active, events = True, 0
    connection.heartbeat.events = events


cdef Backlog poll_socket(Connection* connection) noexcept nogil:
    cdef bint ended = socket_events(connection) & (POLLRDHUP | POLLHUP | POLLERR)
    cdef Backlog backlog = read_control_bytes(connection)
    if ended and not connection.peer_closed:
        connection.peer_closed = True
        connection_lost(connection, ECONNRESET)
    return backlog


cdef void heartbeat_wake(Connection* connection) noexcept nogil:
    """The socket has an event."""
    connection.heartbeat.active = True
    control_start_probes()
    poll_socket(connection)
    update_epoll(connection)


cdef void heartbeat_notified(Connection* connection) noexcept nogil:
    """Another thread may have read control bytes, or found the link broken."""
    if not connection.peer_closed and (mux_has_control(connection.mux)
                                       or atomic_get(&connection.endpoint.progress.broken)):
        heartbeat_wake(connection)


cdef bint check_unacknowledged(Connection* connection, double elapsed) noexcept nogil:
    """Fails the peer after peer_timeout of retransmissions. TCP keep-alive is off while bytes are
    unacknowledged, and TCP_USER_TIMEOUT would also end a peer that is only slow to read."""
    cdef Heartbeat* heartbeat = &connection.heartbeat
    cdef tcp_info info
    cdef socklen_t length = sizeof(info)
    memset(&info, 0, sizeof(info))
    getsockopt(connection.socket, IPPROTO_TCP, TCP_INFO, &info, &length)
    heartbeat.resent_for = heartbeat.resent_for + elapsed if info.tcpi_retransmits else 0
    if heartbeat.resent_for >= connection.peer_timeout:
        connection_lost(connection, EHOSTDOWN)
    return info.tcpi_unacked > 0


cdef bint heartbeat_tick(Connection* connection, double elapsed) noexcept nogil:
    """Returns whether it needs another tick."""
    cdef Heartbeat* heartbeat = &connection.heartbeat
    cdef Endpoint* ep = connection.endpoint
    cdef uint64_t striped = atomic_get(&ep.pipeline.rx_stripes.moved)
    cdef uint64_t delivered = mux_delivered(connection.mux) + striped
    cdef bint arriving = delivered != heartbeat.delivered
    heartbeat.active |= mux_has_sent(connection.mux)
    if connection.peer_closed or not (heartbeat.active or arriving or connection.probing):
        return False
    cdef Backlog backlog = poll_socket(connection)
    cdef uint64_t received = mux_received(connection.mux) + striped
    if received != heartbeat.received or backlog == BUSY:
        connection.probing, connection.silence, heartbeat.resent_for = False, 0, 0
    heartbeat.delivered, heartbeat.received = delivered, received
    cdef bint has_input = arriving or backlog != NO_BACKLOG
    if has_input:
        keepalive_respond(connection, False)
    else:
        mux_send_control(connection.mux, NULL, 0, False)
    heartbeat.active = check_unacknowledged(connection, elapsed) or has_input
    update_epoll(connection)
    return heartbeat.active
