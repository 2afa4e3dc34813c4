"""Handles the control bytes that follow the handshake: accept status, probes and hanging up."""
from libc.errno cimport ECONNREFUSED, ECONNRESET, EHOSTDOWN
from libc.limits cimport INT_MAX

from pyx.base.errors cimport fail
from pyx.base.tls cimport Medium, medium_of_socket, tls_receive
from pyx.engine.connection.connection cimport connection_close
from pyx.engine.connection.control cimport (
    connection_send_byte, connection_unwatch, connection_watch,
)
from pyx.engine.connection.disconnect_reason cimport reason_query
from pyx.engine.connection.handshake cimport handshake_finish, handshake_tick
from pyx.engine.connection.watchdog cimport (
    watchdog_fail_link, watchdog_keep_alive, watchdog_probe, watchdog_receive_counts,
    watchdog_send_counts,
)
from pyx.engine.core.handshake_wire cimport (
    CONTROL_ACCEPT, CONTROL_COUNTS, CONTROL_KEEPALIVE, CONTROL_PING, CONTROL_PONG, CONTROL_REFUSE,
    CONTROL_STUCK, CONTROL_SUSPECT,
)
from pyx.engine.core.locks cimport (
    check_control_locked, control_lock, control_unlock, endpoint_lock, endpoint_unlock,
)
from pyx.engine.core.types cimport (
    AWAITING_ACCEPT, CLOSED, DRAINING, LISTENING, NEGOTIATING, OPEN, LinkCounts,
)
from pyx.engine.core.wakeup cimport (
    endpoint_hang_up, progress_wake, take_peer_active, take_probe_request,
)
from pyx.engine.link.mux cimport MUX_CONTROL, mux_poll, mux_release, mux_take_control
from pyx.includes.atomic cimport atomic_get
from pyx.includes.keepalive cimport KEEPALIVES_PER_TIMEOUT, keepalive_interval, keepalive_start
from pyx.includes.linux cimport (
    EPOLLIN, IPPROTO_TCP, SHUT_WR, TCP_USER_TIMEOUT, setsockopt, shutdown,
)

cdef enum:
    DISCARD_SIZE = 16 << 10


cdef void keepalive_configure(Connection* connection, bint may_end) noexcept nogil:
    """Turns on TCP keep-alive, since a machine that vanishes sends no FIN and an idle peer is not
    probed. With `may_end`, TCP ends the connection after a little more than peer_timeout."""
    cdef int interval = keepalive_interval(connection.peer_timeout)
    cdef double seconds = max(connection.peer_timeout, <double>(KEEPALIVES_PER_TIMEOUT * interval))
    cdef int milliseconds = INT_MAX
    keepalive_start(connection.socket, connection.peer_timeout)
    if connection.mux != NULL:  # a timeout would also end data that the peer is slow to read
        milliseconds = 0
    elif may_end:
        milliseconds = <int>min(1000 * (seconds + interval), <double>milliseconds)
    setsockopt(connection.socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds,
               sizeof(milliseconds))


cdef void connection_lost(Connection* connection, int error) noexcept nogil:
    """The peer has hung up (ECONNRESET), or has been silent for peer_timeout (EHOSTDOWN)."""
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == OPEN:
        is_first = not atomic_get(&ep.hangup)
        endpoint_hang_up(ep, error)
        if is_first and connection.ticket and error == ECONNRESET:
            reason_query(connection)
    elif error == EHOSTDOWN and connection.handshake != NULL and connection.handshake.redirected:
        connection_close(connection, -fail(error, "the daemon's worker has not answered within "
                                           "peer_timeout; a service call may be holding its GIL"))
    elif error == EHOSTDOWN:
        connection_close(connection, -fail(error, "it has not answered within peer_timeout"))
    else:
        connection_close(connection, -fail(ECONNREFUSED, "the listener closed before accepting"))


cdef void keepalive_respond(Connection* connection, bint suspected) noexcept nogil:
    if connection.phase == OPEN:
        watchdog_send_counts(connection, suspected)
    connection_send_byte(connection, CONTROL_PONG)


cdef void keepalive_handle(Connection* connection, const char* bytes, size_t count) noexcept nogil:
    """Acts on control bytes from the peer."""
    check_control_locked()
    cdef size_t at
    for at in range(count):
        connection.probing, connection.silence = False, 0
        if connection.phase == CLOSED:
            return
        if connection.watchdog.missing > 0:
            watchdog_receive_counts(connection, bytes[at])
        elif bytes[at] in (CONTROL_PING, CONTROL_SUSPECT) and connection.phase < DRAINING:
            keepalive_respond(connection, bytes[at] == CONTROL_SUSPECT)
        elif bytes[at] == CONTROL_COUNTS:
            connection.watchdog.missing = sizeof(LinkCounts)
        elif bytes[at] == CONTROL_STUCK and connection.phase == OPEN:
            watchdog_fail_link(connection)
        elif bytes[at] == CONTROL_KEEPALIVE and connection.phase == OPEN:
            watchdog_keep_alive(connection)
        elif bytes[at] == CONTROL_ACCEPT and connection.phase == AWAITING_ACCEPT:
            handshake_finish(connection)
        elif bytes[at] == CONTROL_REFUSE and connection.phase == AWAITING_ACCEPT:
            connection_close(connection, -fail(ECONNREFUSED, "the listener's backlog is full"))


cdef void keepalive_receive(Connection* connection) noexcept nogil:
    """The socket is readable. While draining, data that shares it is discarded."""
    cdef char bytes[DISCARD_SIZE]
    cdef Medium socket = medium_of_socket(connection.socket)
    cdef ssize_t count
    if connection.mux != NULL and connection.phase == AWAITING_ACCEPT:
        count = mux_poll(connection.mux)
        keepalive_handle(connection, bytes, mux_take_control(connection.mux, bytes))
        if connection.phase != AWAITING_ACCEPT:
            return
        count = -ECONNRESET if count else 0
    elif connection.mux != NULL:
        count = min(socket.read(socket.context, bytes, sizeof(bytes)), 0)
    elif connection.tls != NULL:
        count = tls_receive(connection.tls, bytes, MUX_CONTROL)
    else:
        count = socket.read(socket.context, bytes, MUX_CONTROL)
    if count >= 0:
        keepalive_handle(connection, bytes, count)
        return
    connection.peer_closed = True
    connection_unwatch(connection.socket)
    connection_lost(connection, ECONNRESET)


cdef bint keepalive_is_needed(Connection* connection) noexcept nogil:
    """A peer is probed only during the handshake, or while something waits for it."""
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == OPEN:
        return (not atomic_get(&ep.hangup)
                and take_probe_request(ep) | atomic_get(&ep.progress.expecting))
    return LISTENING < connection.phase <= AWAITING_ACCEPT


cdef void keepalive_probe(Connection* connection, double elapsed) noexcept nogil:
    if connection.phase <= NEGOTIATING and handshake_tick(connection, elapsed):
        return
    if connection.phase == OPEN and take_peer_active(connection.endpoint):
        connection.silence = 0
    if connection.probing:
        connection.silence += elapsed
    # With a mux, a probe can be read along with data and wait behind it, so each tick sends one.
    if connection.phase >= AWAITING_ACCEPT and (connection.mux != NULL or not connection.probing):
        connection_send_byte(connection, watchdog_probe(connection, elapsed))
    connection.probing = True
    if connection.silence >= connection.peer_timeout:
        connection_lost(connection, EHOSTDOWN)


cdef void connection_accept(Connection* connection) noexcept nogil:
    """Tells the client that it is accepted."""
    connection_send_byte(connection, CONTROL_ACCEPT)
    if connection.mux != NULL:
        # Data waits until now, since the client could not read past it to the accept status.
        mux_release(connection.mux)
        endpoint_lock(connection.endpoint)
        progress_wake(connection.endpoint)
        endpoint_unlock(connection.endpoint)


cdef void control_accept(Endpoint* ep) noexcept nogil:
    """The same, once the program has accepted on a listener with SKIFF_DEFER_ACCEPT."""
    control_lock()
    if ep.conn.connection != NULL:
        connection_accept(ep.conn.connection)
    control_unlock()


cdef bint control_hang_up(Endpoint* ep) noexcept nogil:
    """Tells the peer that we no longer touch its memory. True once it cannot touch ours."""
    control_lock()
    cdef Connection* connection = ep.conn.connection
    if (connection != NULL and connection.phase == OPEN and ep.windows.exposed
            and not connection.peer_closed):
        shutdown(connection.socket, SHUT_WR)
        connection.phase = DRAINING
        connection_unwatch(connection.socket)  # the heartbeat may watch it, or not
        connection_watch(connection, connection.socket, EPOLLIN)
    elif connection != NULL and connection.phase != DRAINING:
        connection_close(connection, ECONNRESET)
    cdef bint is_released = ep.conn.connection == NULL
    control_unlock()
    return is_released
