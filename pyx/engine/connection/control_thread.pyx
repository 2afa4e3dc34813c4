"""The control thread: passes each socket's events to the code for its phase, and runs the timers.

The phases are in connection.pyx, handshake.pyx, keepalive.pyx and heartbeat.pyx. The thread moves
no data, so it responds to probes however busy the progress threads are.
"""
from libc.stdlib cimport free

from pyx.base.epoll cimport EpollSet, epoll_set_start
from pyx.engine.connection.connection cimport accept_next_socket
from pyx.engine.connection.control cimport (
    Control, connection_send_byte, connection_watch, control_limit_tick, control_state,
    keepalive_schedule, keepalive_set_timer, reserve_restore,
)
from pyx.engine.connection.handshake cimport handshake_advance
from pyx.engine.connection.heartbeat cimport heartbeat_notified, heartbeat_tick, heartbeat_wake
from pyx.engine.connection.keepalive cimport keepalive_is_needed, keepalive_probe, keepalive_receive
from pyx.engine.connection.stripe_setup cimport stripes_dial_if_wanted
from pyx.engine.core.handshake_wire cimport CONTROL_KEEPALIVE
from pyx.engine.core.locks cimport control_lock, control_unlock
from pyx.engine.core.types cimport AWAITING_ACCEPT, CLOSED, LISTENING, OPEN, Connection
from pyx.engine.core.wakeup cimport control_alarm
from pyx.engine.progress.idle_trim cimport idle_trim_tick
from pyx.includes.atomic cimport atomic_get, atomic_set, atomic_swap
from pyx.includes.linux cimport EPOLLIN, epoll_event, epoll_wait
from pyx.includes.stdc cimport explicit_bzero
from pyx.includes.threads cimport now

cdef enum:
    MAX_EVENTS = 16

cdef const double MAX_TICK = 0.5  # control_limit_tick shortens it for each connection
cdef const double KEEPALIVE_SLACK = 1  # so that many links share a wake-up


cdef void free_closed() noexcept nogil:
    """Frees closed connections, now that no event from epoll_wait can point to one."""
    cdef Connection** link = &control_state().connections
    cdef Connection* connection
    control_state().any_closed = False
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


cdef inline bint has_heartbeat(const Connection* connection) noexcept nogil:
    return connection.phase == OPEN and connection.mux != NULL


cdef void tick(double elapsed) noexcept nogil:
    """Probes the peers that are waited for. The timer stops when no connection needs it."""
    cdef Connection* connection = control_state().connections
    # Time in which this process was stopped does not count against its peers.
    elapsed = min(elapsed, 2 * control_state().tick)
    atomic_set(&control_alarm().ticking, False)
    control_state().tick = MAX_TICK
    while connection != NULL:
        if connection.phase != CLOSED:
            control_limit_tick(connection)
        if has_heartbeat(connection) and heartbeat_tick(connection, elapsed):
            atomic_set(&control_alarm().ticking, True)
        if connection.paused and connection.phase == LISTENING:
            connection.paused = connection_watch(connection, connection.socket, EPOLLIN) < 0
            atomic_set(&control_alarm().ticking, True)
        elif keepalive_is_needed(connection):
            keepalive_probe(connection, elapsed)
            atomic_set(&control_alarm().ticking, True)
        if connection.phase == OPEN and idle_trim_tick(connection.endpoint, elapsed):
            atomic_set(&control_alarm().ticking, True)
        connection = connection.next


cdef void handle_notifications() noexcept nogil:
    """Another thread has called control_notify."""
    cdef Connection* connection = control_state().connections
    while connection != NULL:
        if has_heartbeat(connection):
            stripes_dial_if_wanted(connection)
            heartbeat_notified(connection)
        connection = connection.next


cdef void send_keepalives() noexcept nogil:
    cdef Connection* connection = control_state().connections
    cdef double soon = now() + KEEPALIVE_SLACK
    control_state().keepalive_at = 0
    while connection != NULL:
        if connection.phase == OPEN and connection.watchdog.keepalive_at > soon:
            keepalive_set_timer(connection.watchdog.keepalive_at)
        elif connection.phase == OPEN and connection.watchdog.keepalive_at:
            connection_send_byte(connection, CONTROL_KEEPALIVE)
            keepalive_schedule(connection)
        connection = connection.next


cdef void handle_event(Connection* connection) noexcept nogil:
    if connection == NULL or connection.phase == CLOSED:
        return
    if connection.phase == LISTENING:
        accept_next_socket(connection)
    elif connection.phase < AWAITING_ACCEPT:
        handshake_advance(connection)
    elif has_heartbeat(connection):
        heartbeat_wake(connection)
    else:
        keepalive_receive(connection)


cdef void* control_main(void* argument) noexcept nogil:
    cdef epoll_event events[MAX_EVENTS]
    cdef double wake_at, ticked_at = 0
    cdef bint ticking = False
    cdef int timeout = -1
    cdef int count, at
    while True:
        count = epoll_wait((<EpollSet*>argument).epoll, events, MAX_EVENTS, timeout)
        control_lock()
        for at in range(count):
            handle_event(<Connection*>events[at].data.ptr)
        if atomic_swap(&control_alarm().notified, False):
            handle_notifications()
        if not ticking:
            ticked_at = now()
        elif now() - ticked_at >= control_state().tick:
            tick(now() - ticked_at)
            ticked_at = now()
        if control_state().any_closed:
            free_closed()
        if 0 < control_state().keepalive_at <= now():
            send_keepalives()
        ticking = atomic_get(&control_alarm().ticking)
        wake_at = ticked_at + control_state().tick if ticking else control_state().keepalive_at
        timeout = <int>(max(wake_at - now(), 0.0) * 1000) + 1 if wake_at else -1
        control_unlock()
    return argument


cdef int control_thread_start() noexcept nogil:
    """Call it before the first connection_new."""
    cdef Control* control = control_state()
    if control.running:
        return 0
    control.tick = MAX_TICK
    cdef int result = epoll_set_start(&control.epoll_set, "skiff-control", control_main,
                                      &control.epoll_set)
    control.running, control_alarm().descriptor = result == 0, control.epoll_set.event_fd
    return result
