"""The control thread: keeps the connections, and hands each socket's events to its phase.

That is accepting.pyx, handshake.pyx, liveness.pyx or heartbeat.pyx. The thread moves no data, so it
answers probes however busy the workers are.
"""
from libc.errno cimport ESHUTDOWN
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from pyx.base.epoll cimport Poller, poller_add, poller_remove, poller_start
from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.fork cimport descriptor_drop
from pyx.base.log cimport LOG_WARNING, log_say
from pyx.base.settings.store cimport setting_number
from pyx.base.system cimport live
from pyx.base.tls cimport tls_free, tls_pause, tls_prepare, tls_send
from pyx.engine.connection.accept cimport accepting_after_fork, reserve_restore, take_client
from pyx.engine.connection.handshake cimport handshake_advance, handshake_end, handshake_free
from pyx.engine.connection.heartbeat cimport heartbeat_notice, heartbeat_tick, heartbeat_wake
from pyx.engine.connection.keepalive cimport liveness_hear, liveness_needs_probing, liveness_probe
from pyx.engine.connection.listener cimport listener_drop
from pyx.engine.connection.negotiate cimport terms_of
from pyx.engine.connection.options cimport terms_move
from pyx.engine.connection.stripe_setup cimport stripes_dial_if_wanted
from pyx.engine.connection.types cimport AWAITING_VERDICT, CLOSED, LISTENING, OPEN, Handshake
from pyx.engine.core.endpoint cimport endpoint_drop, endpoint_fail, endpoint_lock, endpoint_unlock
from pyx.engine.core.handshake_wire cimport CONTROL_ACCEPT, CONTROL_KEEPALIVE, CONTROL_REFUSE
from pyx.engine.core.types cimport Endpoint
from pyx.engine.link.mux cimport mux_drop, mux_send_control
from pyx.engine.progress.idle_trim cimport rest_tick
from pyx.engine.progress.thread cimport worker_kick
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set, atomic_swap
from pyx.includes.keepalive cimport keepalive_interval
from pyx.includes.linux cimport (
    EPOLLIN, MSG_NOSIGNAL, SHUT_RDWR, epoll_event, epoll_wait, eventfd_write, pthread_mutex_lock,
    pthread_mutex_t, pthread_mutex_unlock, retried, send, shutdown,
)
from pyx.includes.stdc cimport explicit_bzero
from pyx.includes.threads cimport now

cdef enum:
    MAX_EVENTS = 16
    TICKS_PER_TIMEOUT = 10

cdef const double LONGEST_TICK = 0.5
cdef const double SHORTEST_TICK = 0.005
cdef const double KEEPALIVE_SLACK = 1  # so that many links share a wake-up

cdef struct Control:
    Poller poller
    bint running
    Connection* connections  # newest first
    bint any_closed
    int ticking
    int notified
    double tick
    double keepalive_at  # 0 while no link needs one

cdef pthread_mutex_t lock
cdef Control control
cdef bint exiting


cdef void control_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void control_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void control_after_fork() noexcept nogil:
    memset(&control, 0, sizeof(control))
    accepting_after_fork()


cdef void stop_handshakes() noexcept nogil:
    """At exit, libraries free themselves under any that is running."""
    global exiting
    control_lock()
    cdef Connection* connection = control.connections
    while connection != NULL:
        if connection.phase < AWAITING_VERDICT:
            connection_close(connection, -fail(ESHUTDOWN, "the process is exiting"))
        connection = connection.next
    exiting = True
    control_unlock()


cdef void leave_openssl() noexcept nogil:
    stop_handshakes()
    control_lock()
    tls_pause(True)
    control_unlock()


cdef Connection* first_connection() noexcept nogil:
    return control.connections


cdef int connection_watch(Connection* connection, int descriptor, uint32_t events) noexcept nogil:
    return poller_add(&control.poller, descriptor, events, connection)


cdef void connection_unwatch(int descriptor) noexcept nogil:
    if descriptor >= 0:
        poller_remove(&control.poller, descriptor)


cdef void connection_send(Connection* connection, const char* words, size_t count) noexcept nogil:
    # If this fails the socket has ended, and reading it will say so.
    if connection.mux != NULL:
        mux_send_control(connection.mux, words, count, words[0] in (CONTROL_ACCEPT, CONTROL_REFUSE))
    elif connection.tls != NULL:
        tls_send(connection.tls, words, count)
    else:
        retried(send(connection.socket, words, count, MSG_NOSIGNAL))


cdef void connection_say(Connection* connection, char word) noexcept nogil:
    connection_send(connection, &word, 1)


cdef void close_owned(Connection* owner) noexcept nogil:
    cdef Connection* connection = control.connections
    while connection != NULL:
        if connection.handshake != NULL and connection.handshake.owner == owner:
            connection.handshake.owner = NULL
            connection_close(connection, 0)
        connection = connection.next


cdef void connection_close(Connection* connection, int error) noexcept nogil:
    """An endpoint that is still connecting fails with `error` and this thread's last error."""
    cdef Endpoint* ep = connection.endpoint
    if connection.phase == CLOSED:
        return
    if error and connection.parent != NULL:
        atomic_add(&connection.parent.listener.turned_away, 1)
        log_say(terms_of(connection).settings, LOG_WARNING, "%s was turned away: %s",
                connection.handshake.peer_address, last_error())
    if connection.is_owner:
        close_owned(connection)
    if connection.handshake != NULL and connection.handshake.owner != NULL:
        handshake_end(connection, error)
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
    if connection.shared or connection.mux != NULL:
        shutdown(connection.socket, SHUT_RDWR)
    mux_drop(connection.mux)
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
            explicit_bzero(connection, sizeof(Connection))
            free(connection)
        else:
            if connection.phase == LISTENING:
                reserve_restore()
            link = &connection.next


cdef double tick_for(const Connection* connection) noexcept nogil:
    cdef double timeout = min(connection.peer_timeout,
                              connection.heartbeat.peer_timeout or connection.peer_timeout)
    return max(min(timeout / TICKS_PER_TIMEOUT, LONGEST_TICK), SHORTEST_TICK)


cdef void control_pace(const Connection* connection) noexcept nogil:
    """Its timeouts have been set."""
    control.tick = min(control.tick, tick_for(connection))


cdef inline bint has_heartbeat(const Connection* connection) noexcept nogil:
    return connection.phase == OPEN and connection.mux != NULL


cdef void tick(double elapsed) noexcept nogil:
    cdef Connection* connection = control.connections
    # Time in which this process was stopped does not count against its peers.
    elapsed = min(elapsed, 2 * control.tick)
    atomic_set(&control.ticking, False)
    control.tick = LONGEST_TICK
    while connection != NULL:
        if connection.phase != CLOSED:
            control_pace(connection)
        if has_heartbeat(connection) and heartbeat_tick(connection, elapsed):
            atomic_set(&control.ticking, True)
        if connection.paused and connection.phase == LISTENING:
            connection.paused = connection_watch(connection, connection.socket, EPOLLIN) < 0
            atomic_set(&control.ticking, True)
        elif liveness_needs_probing(connection):
            liveness_probe(connection, elapsed)
            atomic_set(&control.ticking, True)
        if connection.phase == OPEN and rest_tick(connection.endpoint, elapsed):
            atomic_set(&control.ticking, True)
        connection = connection.next


cdef void control_expect() noexcept nogil:
    """Starts the probes, which run only while something waits for a peer."""
    if not atomic_get(&control.ticking) and not atomic_swap(&control.ticking, True):
        eventfd_write(control.poller.alarm, 1)


cdef void control_notify() noexcept nogil:
    """An endpoint has something for this thread: control bytes, or a wish for stripes."""
    if not atomic_swap(&control.notified, True):
        eventfd_write(control.poller.alarm, 1)


cdef void take_notices() noexcept nogil:
    cdef Connection* connection = control.connections
    while connection != NULL:
        if has_heartbeat(connection):
            stripes_dial_if_wanted(connection)
            heartbeat_notice(connection)
        connection = connection.next


cdef void plan_keepalive(double time) noexcept nogil:
    control.keepalive_at = min(control.keepalive_at, time) if control.keepalive_at else time


cdef void control_keep_alive(Connection* connection) noexcept nogil:
    """From now on the peer is asked to send something on the link, time and again."""
    connection.watchdog.keepalive_at = now() + keepalive_interval(connection.peer_timeout)
    plan_keepalive(connection.watchdog.keepalive_at)


cdef void send_keepalives() noexcept nogil:
    cdef Connection* connection = control.connections
    cdef double soon = now() + KEEPALIVE_SLACK
    control.keepalive_at = 0
    while connection != NULL:
        if connection.phase == OPEN and connection.watchdog.keepalive_at > soon:
            plan_keepalive(connection.watchdog.keepalive_at)
        elif connection.phase == OPEN and connection.watchdog.keepalive_at:
            connection_say(connection, CONTROL_KEEPALIVE)
            control_keep_alive(connection)
        connection = connection.next


cdef int milliseconds_until(double time) noexcept nogil:
    return <int>(max(time - now(), 0.0) * 1000) + 1


cdef void handle(Connection* connection) noexcept nogil:
    if connection == NULL or connection.phase == CLOSED:
        return
    if connection.phase == LISTENING:
        take_client(connection)
    elif connection.phase < AWAITING_VERDICT:
        handshake_advance(connection)
    elif has_heartbeat(connection):
        heartbeat_wake(connection)
    else:
        liveness_hear(connection)


cdef void* control_forever(void* argument) noexcept nogil:
    cdef epoll_event events[MAX_EVENTS]
    cdef double ticked_at = 0
    cdef bint ticking = False
    cdef int timeout = -1
    cdef int count, at
    while True:
        count = epoll_wait(control.poller.epoll, events, MAX_EVENTS, timeout)
        control_lock()
        for at in range(count):
            handle(<Connection*>events[at].data.ptr)
        if atomic_swap(&control.notified, False):
            take_notices()
        if not ticking:
            ticked_at = now()
        elif now() - ticked_at >= control.tick:
            tick(now() - ticked_at)
            ticked_at = now()
        if control.any_closed:
            sweep()
        if 0 < control.keepalive_at <= now():
            send_keepalives()
        ticking = atomic_get(&control.ticking)
        if ticking:
            timeout = milliseconds_until(ticked_at + control.tick)
        else:
            timeout = milliseconds_until(control.keepalive_at) if control.keepalive_at else -1
        control_unlock()
    return argument


cdef int connection_new(Phase phase, Terms* terms, Connection** out) noexcept nogil:
    """Takes over the terms, if there are any."""
    if exiting:
        return fail(ESHUTDOWN, "the process is exiting")
    cdef int result = tls_prepare(stop_handshakes, leave_openssl)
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
        control_pace(connection)
        terms_move(&handshake.terms, terms)
    connection.next, control.connections = control.connections, connection
    atomic_add(&live().connections, 1)
    if phase != LISTENING:
        control_expect()
    out[0] = connection
    return 0
