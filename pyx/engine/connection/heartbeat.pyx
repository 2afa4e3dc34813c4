"""Keeps two sides sure of each other when probes share a stream with data.

A probe can wait behind data that is slow, or that the peer is too busy to read. So any byte from
the peer counts as an answer, and a side with data arriving or unread answers without being asked.

The control thread watches the socket only while it is quiet, since that slows each packet.
"""
from libc.errno cimport ECONNRESET, EHOSTDOWN
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from pyx.engine.connection.control cimport connection_unwatch, connection_watch
from pyx.engine.connection.keepalive cimport answer_probe, keepalive_handle, lose_peer
from pyx.engine.connection.watchdog cimport is_starved
from pyx.engine.core.locks cimport endpoint_lock_soon, endpoint_unlock
from pyx.engine.core.types cimport Endpoint, Heartbeat
from pyx.engine.core.wakeup cimport control_expect, progress_wake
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

cdef enum Backlog:
    NO_BACKLOG
    BEHIND_STRIPES  # we would read it, if the stripes' payload had come
    BUSY


cdef short socket_events(const Connection* connection) noexcept nogil:
    cdef pollfd socket = pollfd(connection.socket, POLLIN | POLLRDHUP, 0)
    poll(&socket, 1, 0)
    return socket.revents


cdef Backlog take_control(Connection* connection) noexcept nogil:
    """Acts on the control bytes that have come, and says whether input is left unread."""
    cdef Endpoint* ep = connection.endpoint
    cdef char bytes[MUX_CONTROL]
    cdef Backlog backlog = NO_BACKLOG
    if not endpoint_lock_soon(ep):
        return BUSY if socket_events(connection) or mux_has_control(connection.mux) else NO_BACKLOG
    cdef int holds_data = mux_poll(connection.mux) if ep.link.handle != NULL and not ep.error else 0
    if holds_data > 0:
        backlog = BEHIND_STRIPES if ep.pipeline.rx_stripes.active and is_starved(ep) else BUSY
    if holds_data != 0:
        progress_wake(ep)  # the socket no longer shows it
    cdef size_t count = mux_take_control(connection.mux, bytes)
    endpoint_unlock(ep)
    keepalive_handle(connection, bytes, count)
    return backlog


cdef void watch(Connection* connection) noexcept nogil:
    cdef uint32_t events = 0 if connection.heartbeat.active else EPOLLIN | POLLRDHUP  # as in epoll
    if atomic_get(&connection.endpoint.progress.broken):
        events = POLLRDHUP
    if connection.peer_left:
        events = 0
    if events == connection.heartbeat.events:
        return
    connection_unwatch(connection.socket)
    if events and connection_watch(connection, connection.socket, events) < 0:
        connection.heartbeat.active, events = True, 0
    connection.heartbeat.events = events


cdef Backlog look(Connection* connection) noexcept nogil:
    cdef bint ended = socket_events(connection) & (POLLRDHUP | POLLHUP | POLLERR)
    cdef Backlog backlog = take_control(connection)
    if ended and not connection.peer_left:
        connection.peer_left = True
        lose_peer(connection, ECONNRESET)
    return backlog


cdef void heartbeat_wake(Connection* connection) noexcept nogil:
    connection.heartbeat.active = True
    control_expect()
    look(connection)
    watch(connection)


cdef void heartbeat_notice(Connection* connection) noexcept nogil:
    if not connection.peer_left and (mux_has_control(connection.mux)
                                     or atomic_get(&connection.endpoint.progress.broken)):
        heartbeat_wake(connection)


cdef bint awaits_machine(Connection* connection, double elapsed) noexcept nogil:
    """Keep-alive rests while bytes are unacknowledged, and TCP's own timeout would also end a
    connection whose peer is only slow to read."""
    cdef Heartbeat* heartbeat = &connection.heartbeat
    cdef tcp_info info
    cdef socklen_t length = sizeof(info)
    memset(&info, 0, sizeof(info))
    getsockopt(connection.socket, IPPROTO_TCP, TCP_INFO, &info, &length)
    heartbeat.resent_for = heartbeat.resent_for + elapsed if info.tcpi_retransmits else 0
    if heartbeat.resent_for >= connection.peer_timeout:
        lose_peer(connection, EHOSTDOWN)
    return info.tcpi_unacked > 0


cdef bint heartbeat_tick(Connection* connection, double elapsed) noexcept nogil:
    cdef Heartbeat* heartbeat = &connection.heartbeat
    cdef Endpoint* ep = connection.endpoint
    cdef uint64_t striped = atomic_get(&ep.pipeline.rx_stripes.moved)
    cdef uint64_t delivered = mux_delivered(connection.mux) + striped
    cdef bint arriving = delivered != heartbeat.delivered
    heartbeat.active |= mux_has_sent(connection.mux)
    if connection.peer_left or not (heartbeat.active or arriving or connection.probing):
        return False
    cdef Backlog backlog = look(connection)
    cdef uint64_t received = mux_received(connection.mux) + striped
    if received != heartbeat.received or backlog == BUSY:
        connection.probing, connection.silence, heartbeat.resent_for = False, 0, 0
    heartbeat.delivered, heartbeat.received = delivered, received
    if arriving or backlog != NO_BACKLOG:
        answer_probe(connection, False)
    else:
        mux_send_control(connection.mux, NULL, 0, False)
    heartbeat.active = awaits_machine(connection, elapsed) or arriving or backlog != NO_BACKLOG
    watch(connection)
    return heartbeat.active
