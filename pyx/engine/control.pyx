"""The control thread: accepts sockets, runs handshakes, and finds out when a peer has gone.

It moves no data, so it answers probes however busy the workers are.
"""
from libc.errno cimport (
    ECONNREFUSED, ECONNRESET, EHOSTDOWN, EMFILE, ENFILE, ENOBUFS, ENOMEM, ESHUTDOWN, errno,
)
from libc.stdlib cimport calloc, free
from libc.string cimport memset
from posix.resource cimport RLIMIT_NOFILE, getrlimit, rlimit

from pyx.atomic cimport atomic_add, atomic_get, atomic_set, atomic_swap
from pyx.engine.address cimport address_text, socket_hasten
from pyx.engine.connection cimport (
    AWAITING_VERDICT, CLOSED, DRAINING, LISTENING, OPEN, PARLEYING, SECURING, SNIFFING, Handshake,
)
from pyx.engine.endpoint cimport endpoint_drop, endpoint_fail, endpoint_lock, endpoint_unlock
from pyx.engine.errors cimport fail, fail_memory, fail_system, last_error
from pyx.engine.fork cimport descriptor_drop, descriptor_keep
from pyx.engine.handshake cimport (
    handshake_advance, handshake_conclude, handshake_free, handshake_tick,
)
from pyx.engine.listener cimport listener_drop, listener_hold
from pyx.engine.log cimport LOG_INFO, LOG_WARNING, log_say
from pyx.engine.negotiate cimport terms_of
from pyx.engine.parley cimport (
    CONTROL_ACCEPT, CONTROL_PARTING, CONTROL_PING, CONTROL_PONG, CONTROL_REFUSE,
)
from pyx.engine.parting cimport parting_hear
from pyx.engine.poller cimport Poller, poller_add, poller_remove, poller_start
from pyx.engine.rest cimport rest_tick
from pyx.engine.settings cimport setting_number
from pyx.engine.system cimport live
from pyx.engine.terms cimport terms_move
from pyx.engine.tls cimport (
    Medium, medium_of_socket, tls_free, tls_pause, tls_prepare, tls_receive, tls_send,
)
from pyx.engine.worker cimport worker_kick
from pyx.linux cimport (
    EPOLLIN, MSG_NOSIGNAL, SHUT_RDWR, SHUT_WR, SOCK_CLOEXEC, SOCK_NONBLOCK, accept4, epoll_event,
    epoll_wait, eventfd_write, getpeername, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock, send, shutdown, sockaddr,
)
from pyx.threads cimport futex_wake, now

cdef enum:
    MAX_EVENTS = 16
    MAX_STRANGERS = 1024
    TICKS_PER_TIMEOUT = 10

cdef const double LONGEST_TICK = 0.5
cdef const double SHORTEST_TICK = 0.005

cdef struct Control:
    Poller poller
    bint running
    Connection* connections  # newest first
    bint any_closed
    int ticking
    double tick

cdef pthread_mutex_t lock
cdef Control control
cdef bint exiting


cdef void control_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void control_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void control_after_fork() noexcept nogil:
    memset(&control, 0, sizeof(control))


cdef void leave_openssl() noexcept nogil:
    """OpenSSL frees itself at exit, under any handshake that is running."""
    global exiting
    control_lock()
    cdef Connection* connection = control.connections
    while connection != NULL:
        if connection.phase < AWAITING_VERDICT:
            connection_close(connection, -fail(ESHUTDOWN, "the process is exiting"))
        connection = connection.next
    exiting = True
    tls_pause(True)
    control_unlock()


cdef Connection* first_connection() noexcept nogil:
    return control.connections


cdef int connection_watch(Connection* connection, int descriptor, uint32_t events) noexcept nogil:
    return poller_add(&control.poller, descriptor, events, connection)


cdef void connection_unwatch(int descriptor) noexcept nogil:
    if descriptor >= 0:
        poller_remove(&control.poller, descriptor)


cdef void connection_say(Connection* connection, char word) noexcept nogil:
    # If this fails the socket has ended, and reading it will say so.
    if connection.tls != NULL:
        tls_send(connection.tls, &word, 1)
    else:
        send(connection.socket, &word, 1, MSG_NOSIGNAL)


cdef void connection_close(Connection* connection, int error) noexcept nogil:
    """An endpoint that is still connecting fails with `error` and this thread's last error."""
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == CLOSED:
        return
    if error and connection.parent != NULL:
        log_say(terms_of(connection).settings, LOG_WARNING, "%s was turned away: %s",
                connection.handshake.peer_address, last_error())
    if ep != NULL:
        if connection.phase < OPEN:
            fail(error, "cannot connect to %s: %s", ep.peer_address, last_error())
            endpoint_lock(ep)
            endpoint_fail(ep, error)
            endpoint_unlock(ep)
        ep.connection = NULL
        worker_kick(ep)
        endpoint_drop(ep)
    if connection.listener != NULL:
        connection.listener.connection = NULL
        listener_drop(connection.listener)
    handshake_free(connection)
    tls_free(connection.tls)
    connection_unwatch(connection.socket)
    if connection.shared:
        shutdown(connection.socket, SHUT_RDWR)
    descriptor_drop(connection.socket)
    connection.phase = CLOSED
    connection.parent = NULL
    atomic_add(&live().connections, -1)
    if not control.any_closed:
        control.any_closed = True
        eventfd_write(control.poller.alarm, 1)


cdef void sweep() noexcept nogil:
    """Frees closed connections. Only now can no fetched event still point to one."""
    cdef Connection** link = &control.connections
    cdef Connection* connection
    control.any_closed = False
    while link[0] != NULL:
        connection = link[0]
        if connection.phase == CLOSED:
            link[0] = connection.next
            free(connection)
        else:
            link = &connection.next


# Listening sockets

cdef bint evict_stranger(size_t allowed) noexcept nogil:
    """Closes the oldest socket that has not shown the key, if there are more than `allowed`."""
    cdef Connection* connection = control.connections
    cdef Connection* oldest = NULL
    cdef size_t count = 0
    while connection != NULL:
        if SNIFFING <= connection.phase <= SECURING and connection.parent != NULL:
            count += 1
            if oldest == NULL or connection.phase == SNIFFING or oldest.phase != SNIFFING:
                oldest = connection
        connection = connection.next
    if count > allowed:
        connection_close(oldest, -fail(EMFILE, "too many sockets have yet to show the key"))
    return count > allowed


cdef int connection_arrive(Connection* parent, int socket, Connection** out) noexcept nogil:
    """Takes over the socket."""
    cdef rlimit descriptors
    getrlimit(RLIMIT_NOFILE, &descriptors)
    evict_stranger(min(<size_t>descriptors.rlim_cur // 4, <size_t>MAX_STRANGERS) - 1)
    cdef int result = connection_new(SNIFFING, NULL, out)
    if result < 0:
        descriptor_drop(socket)
        return result
    cdef Connection* connection = out[0]
    cdef Handshake* handshake = connection.handshake
    socket_hasten(socket)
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


cdef void take_client(Connection* parent) noexcept nogil:
    cdef Connection* connection
    cdef int socket = descriptor_keep(
        accept4(parent.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))
    if socket >= 0:
        connection_arrive(parent, socket, &connection)
    elif errno in (EMFILE, ENFILE, ENOBUFS, ENOMEM) and not evict_stranger(0):
        # The socket stays readable, and would keep this thread spinning.
        connection_unwatch(parent.socket)
        parent.paused = True
        control_expect()


cdef int control_listen(Listener* listener, int socket, Role role, Terms* terms) noexcept nogil:
    """Takes over the socket, which a room lacks, and the terms."""
    cdef Connection* connection = NULL
    cdef int result = connection_new(LISTENING, terms, &connection)
    if result < 0:
        descriptor_drop(socket)
        return result
    connection.socket, connection.role = socket, role
    connection.listener, listener.connection = listener_hold(listener), connection
    result = 0 if role.room else connection_watch(connection, socket, EPOLLIN)
    if result < 0:
        connection_close(connection, 0)
    elif not role.room:
        log_say(terms_of(connection).settings, LOG_INFO, "listening on %s", listener.address)
    return result


cdef void control_stop_listening(Listener* listener) noexcept nogil:
    control_lock()
    cdef Connection* parent = <Connection*>listener.connection
    cdef Connection* connection = control.connections
    if parent != NULL:
        while connection != NULL:
            if connection.parent == parent:
                connection_close(connection, 0)
            connection = connection.next
        shutdown(parent.socket, SHUT_RDWR)  # the caller may still hold a duplicate
        connection_close(parent, 0)
    control_unlock()


# Open connections

cdef void control_accept(Endpoint* ep) noexcept nogil:
    control_lock()
    if ep.connection != NULL:
        connection_say(<Connection*>ep.connection, CONTROL_ACCEPT)
    control_unlock()


cdef bint control_hang_up(Endpoint* ep) noexcept nogil:
    """Tells the peer that we no longer touch its memory. True once it cannot touch ours."""
    control_lock()
    cdef Connection* connection = <Connection*>ep.connection
    if connection != NULL and connection.phase == OPEN and ep.exposed and not connection.peer_left:
        shutdown(connection.socket, SHUT_WR)
        connection.phase = DRAINING
    elif connection != NULL and connection.phase != DRAINING:
        connection_close(connection, ECONNRESET)
    cdef bint let_go = ep.connection == NULL
    control_unlock()
    return let_go


cdef void lose_peer(Connection* connection, int error) noexcept nogil:
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == OPEN:
        if not atomic_get(&ep.hangup):
            atomic_set(&ep.hangup, error)
            futex_wake(&ep.hangup)
        worker_kick(ep)
    elif error == EHOSTDOWN:
        connection_close(connection, -fail(error, "it has not answered within peer_timeout"))
    else:
        connection_close(connection, -fail(ECONNREFUSED, "the listener closed before accepting"))


cdef void hear(Connection* connection) noexcept nogil:
    cdef char words[64]
    cdef Medium socket = medium_of_socket(connection.socket)
    cdef ssize_t count = (tls_receive(connection.tls, words, sizeof(words))
                          if connection.tls != NULL
                          else socket.read(socket.context, words, sizeof(words)))
    cdef ssize_t at
    if count < 0:
        connection.peer_left = True
        connection_unwatch(connection.socket)
        lose_peer(connection, ECONNRESET)
    for at in range(count):
        connection.probing, connection.silence = False, 0
        if connection.phase == CLOSED:
            return
        if connection.parting:
            if parting_hear(connection, words[at]) and connection.phase == OPEN:
                lose_peer(connection, ECONNRESET)
        elif words[at] == CONTROL_PARTING:
            connection.parting = True
        elif words[at] == CONTROL_PING and connection.phase < DRAINING:
            connection_say(connection, CONTROL_PONG)
        elif words[at] == CONTROL_ACCEPT and connection.phase == AWAITING_VERDICT:
            handshake_conclude(connection)
        elif words[at] == CONTROL_REFUSE and connection.phase == AWAITING_VERDICT:
            connection_close(connection, -fail(ECONNREFUSED, "the listener's backlog is full"))


cdef bint needs_probing(Connection* connection) noexcept nogil:
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == OPEN:
        return (not atomic_get(&ep.hangup)
                and atomic_swap(&ep.waited, False) | atomic_get(&ep.expecting))
    return LISTENING < connection.phase <= AWAITING_VERDICT


cdef void probe(Connection* connection, double elapsed) noexcept nogil:
    if connection.phase == PARLEYING and handshake_tick(connection, elapsed):
        return
    if connection.phase == OPEN and atomic_swap(&connection.endpoint.served_unasked, False):
        connection.silence = 0
    if connection.probing:
        connection.silence += elapsed
    elif connection.phase >= AWAITING_VERDICT:
        connection_say(connection, CONTROL_PING)
    connection.probing = True
    if connection.silence >= connection.peer_timeout:
        lose_peer(connection, EHOSTDOWN)


cdef double tick_for(const Connection* connection) noexcept nogil:
    return max(min(connection.peer_timeout / TICKS_PER_TIMEOUT, LONGEST_TICK), SHORTEST_TICK)


cdef void tick(double elapsed) noexcept nogil:
    cdef Connection* connection = control.connections
    # Time in which this process was stopped does not count against its peers.
    elapsed = min(elapsed, 2 * control.tick)
    atomic_set(&control.ticking, False)
    control.tick = LONGEST_TICK
    while connection != NULL:
        control.tick = min(control.tick, tick_for(connection))
        if connection.paused and connection.phase == LISTENING:
            connection.paused = connection_watch(connection, connection.socket, EPOLLIN) < 0
            atomic_set(&control.ticking, True)
        elif needs_probing(connection):
            probe(connection, elapsed)
            atomic_set(&control.ticking, True)
        if connection.phase == OPEN and rest_tick(connection.endpoint, elapsed):
            atomic_set(&control.ticking, True)
        connection = connection.next


cdef void control_expect() noexcept nogil:
    """Starts the probes, which run only while something waits for a peer."""
    if not atomic_get(&control.ticking) and not atomic_swap(&control.ticking, True):
        eventfd_write(control.poller.alarm, 1)


cdef void handle(Connection* connection) noexcept nogil:
    if connection == NULL or connection.phase == CLOSED:
        return
    if connection.phase == LISTENING:
        take_client(connection)
    elif connection.phase < AWAITING_VERDICT:
        handshake_advance(connection)
    else:
        hear(connection)


cdef void* control_forever(void* argument) noexcept nogil:
    cdef epoll_event events[MAX_EVENTS]
    cdef double ticked_at = 0
    cdef int timeout = -1
    cdef int count, at
    while True:
        count = epoll_wait(control.poller.epoll, events, MAX_EVENTS, timeout)
        control_lock()
        for at in range(count):
            handle(<Connection*>events[at].data.ptr)
        if timeout < 0:
            ticked_at = now()
        elif now() - ticked_at >= control.tick:
            tick(now() - ticked_at)
            ticked_at = now()
        if control.any_closed:
            sweep()
        timeout = -1
        if atomic_get(&control.ticking):
            timeout = <int>(max(ticked_at + control.tick - now(), 0.0) * 1000) + 1
        control_unlock()
    return argument


cdef int connection_new(Phase phase, Terms* terms, Connection** out) noexcept nogil:
    """Takes over the terms, if there are any."""
    if exiting:
        return fail(ESHUTDOWN, "the process is exiting")
    cdef int result = tls_prepare(leave_openssl)
    if result == 0 and not control.running:
        control.tick = LONGEST_TICK
        result = poller_start(&control.poller, "skiff-control", control_forever, NULL)
        control.running = result == 0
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
    if terms != NULL:
        connection.peer_timeout = setting_number(terms.settings, "peer_timeout")
        control.tick = min(control.tick, tick_for(connection))
        terms_move(&handshake.terms, terms)
    connection.next, control.connections = control.connections, connection
    atomic_add(&live().connections, 1)
    if phase != LISTENING:
        control_expect()
    out[0] = connection
    return 0
