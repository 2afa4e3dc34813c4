"""Creates and closes the control thread's connections.

It also accepts a listener's TCP and Unix sockets, and limits those that have not authenticated.
"""
from libc.errno cimport ECONNREFUSED, EMFILE, ENFILE, ENOBUFS, ENOMEM, ESHUTDOWN, errno
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory, fail_system, last_error
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.log cimport LOG_WARNING, log_write
from pyx.base.settings.store cimport setting_number
from pyx.base.sockets cimport address_text, socket_set_nodelay
from pyx.base.system cimport live
from pyx.base.tls cimport tls_free, tls_pause, tls_prepare
from pyx.engine.connection.control cimport (
    connection_unwatch, connection_watch, control_limit_tick, control_state, reserve_release,
)
from pyx.engine.connection.disconnect_reason cimport reason_received
from pyx.engine.connection.handshake cimport handshake_free
from pyx.engine.connection.params cimport params_of
from pyx.engine.connection.stripe_setup cimport stripe_dial_ended
from pyx.engine.core.locks cimport (
    check_control_locked, control_lock, control_unlock, endpoint_lock, endpoint_unlock,
    locks_forget,
)
from pyx.engine.core.references cimport endpoint_drop, listener_drop
from pyx.engine.core.types cimport (
    AWAITING_ACCEPT, AWAITING_FIRST_BYTE, CLOSED, FOR_REASON, LISTENING, OPEN, SECURING, Endpoint,
    Handshake,
)
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport control_start_probes, progress_wake
from pyx.engine.link.mux cimport mux_drop
from pyx.includes.atomic cimport atomic_add
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.linux cimport (
    EPOLLIN, SHUT_RDWR, SOCK_CLOEXEC, SOCK_NONBLOCK, accept4, eventfd_write, getpeername, shutdown,
    sockaddr,
)
from pyx.includes.stdc cimport explicit_bzero

cdef const size_t MAX_UNAUTHENTICATED = 1024

cdef bint exiting


cdef void stop_handshakes() noexcept nogil:
    """At exit, OpenSSL and the transports' libraries free state that a running handshake uses."""
    global exiting
    locks_forget()
    control_lock()
    cdef Connection* connection = control_state().connections
    while connection != NULL:
        if connection.phase < AWAITING_ACCEPT:
            connection_close(connection, -fail(ESHUTDOWN, "the process is exiting"))
        connection = connection.next
    exiting = True
    control_unlock()


cdef void stop_using_openssl() noexcept nogil:
    stop_handshakes()
    control_lock()
    tls_pause(True)
    control_unlock()


cdef int connection_new(Phase phase, ConnectParams* params, Connection** out) noexcept nogil:
    """Takes over the parameters, if there are any."""
    check_control_locked()
    if exiting:
        return fail(ESHUTDOWN, "the process is exiting")
    cdef int result = tls_prepare(stop_handshakes, stop_using_openssl)
    if result < 0:
        return result
    cdef Connection* connection = <Connection*>calloc(1, sizeof(Connection))
    cdef Handshake* handshake = <Handshake*>calloc(1, sizeof(Handshake))
    if connection == NULL or handshake == NULL:
        free(connection)
        free(handshake)
        return fail_memory()
    connection.phase, connection.handshake = phase, handshake
    connection.socket = handshake.link_descriptor = -1
    if params != NULL:
        connection.peer_timeout = setting_number(params.settings, "peer_timeout")
        control_limit_tick(connection)
        handshake.params = params[0]
        explicit_bzero(params, sizeof(ConnectParams))
    connection.next, control_state().connections = control_state().connections, connection
    atomic_add(&live().connections, 1)
    if phase != LISTENING:
        control_start_probes()
    out[0] = connection
    return 0


cdef void close_owned(Connection* owner) noexcept nogil:
    """Closes the further connections that are still being made for this one."""
    cdef Connection* connection = control_state().connections
    while connection != NULL:
        if connection.handshake != NULL and connection.handshake.owner == owner:
            connection.handshake.owner = NULL
            connection_close(connection, 0)
        connection = connection.next


cdef void connection_close(Connection* connection, int error) noexcept nogil:
    """An endpoint that is still connecting fails with `error` and this thread's last error. The
    control thread frees the Connection later."""
    check_control_locked()
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == CLOSED:
        return
    if error and connection.parent != NULL:
        atomic_add(&connection.parent.listener.turned_away, 1)
        log_write(params_of(connection).settings, LOG_WARNING, "%s was turned away: %s",
                  connection.handshake.peer_address, last_error())
    if connection.is_owner:
        close_owned(connection)
    if connection.handshake != NULL and connection.handshake.owner != NULL:
        if connection.handshake.purpose == FOR_REASON:
            reason_received(connection.handshake.owner, "")
        elif connection.parent == NULL:
            stripe_dial_ended(connection.handshake.owner, error)
    if ep != NULL:
        if connection.phase < OPEN:
            fail(error, "cannot connect to %s: %s", ep.conn.peer_address, last_error())
            endpoint_lock(ep)
            endpoint_fail(ep, error)
            endpoint_unlock(ep)
        ep.conn.connection = NULL
        progress_wake(ep)
        endpoint_drop(ep)
    if connection.listener != NULL:
        connection.listener.connection = NULL
        listener_drop(connection.listener)
    handshake_free(connection)
    tls_free(connection.tls)
    connection_unwatch(connection.socket)
    if connection.shared or connection.mux != NULL:
        shutdown(connection.socket, SHUT_RDWR)
    mux_drop(connection.mux)
    descriptor_close(connection.socket)
    connection.phase = CLOSED
    connection.parent = NULL
    atomic_add(&live().connections, -1)
    if not control_state().any_closed:
        control_state().any_closed = True
        eventfd_write(control_state().epoll_set.event_fd, 1)


cdef bint evict_unauthenticated(size_t allowed, bint only_silent) noexcept nogil:
    """Closes the oldest socket that has not authenticated, if there are more than `allowed`. One
    that has sent nothing goes first."""
    cdef Connection* connection = control_state().connections
    cdef Connection* oldest = NULL
    cdef size_t count = 0
    while connection != NULL:
        if (AWAITING_FIRST_BYTE <= connection.phase <= SECURING and connection.parent != NULL
                and (connection.silence > 0 or not only_silent)):
            count += 1
            if (oldest == NULL or connection.phase == AWAITING_FIRST_BYTE
                    or oldest.phase != AWAITING_FIRST_BYTE):
                oldest = connection
        connection = connection.next
    if count > allowed:
        connection_close(oldest, -fail(ECONNREFUSED, "too many sockets have yet to show the key"))
    return count > allowed


cdef int connection_from_socket(Connection* parent, int socket, Connection** out) noexcept nogil:
    """Starts the listening side's handshake. Takes over the socket."""
    evict_unauthenticated(min(<size_t>descriptor_limit() // 4, MAX_UNAUTHENTICATED) - 1, False)
    cdef int result = connection_new(AWAITING_FIRST_BYTE, NULL, out)
    if result < 0:
        descriptor_close(socket)
        return result
    cdef Connection* connection = out[0]
    cdef Handshake* handshake = connection.handshake
    socket_set_nodelay(socket)
    connection.socket, connection.parent = socket, parent
    connection.peer_timeout = parent.peer_timeout
    handshake.peer_length = sizeof(handshake.peer)
    if getpeername(socket, <sockaddr*>&handshake.peer, &handshake.peer_length) < 0:
        result = fail_system("the client has gone")
    result = result or connection_watch(connection, socket, EPOLLIN)
    if result < 0:
        connection_close(connection, 0)
        return result
    address_text(<sockaddr*>&handshake.peer, handshake.peer_length, handshake.peer_address)
    return 0


cdef int accept_from(Connection* parent) noexcept nogil:
    return descriptor_track(accept4(parent.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))


cdef void accept_next_socket(Connection* parent) noexcept nogil:
    """The listening socket is readable."""
    cdef Connection* connection
    cdef int socket = accept_from(parent)
    if (socket < 0 and errno in (EMFILE, ENFILE)
            and (evict_unauthenticated(0, True) or reserve_release())):
        socket = accept_from(parent)
    if socket >= 0:
        connection_from_socket(parent, socket, &connection)
    elif errno in (EMFILE, ENFILE, ENOBUFS, ENOMEM) and not evict_unauthenticated(0, True):
        # The socket stays readable, and would keep this thread spinning.
        connection_unwatch(parent.socket)
        parent.paused = True
        control_start_probes()
