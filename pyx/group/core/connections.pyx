"""The connection thread, which connects ranks and relays aborts whatever the program is doing.

Either rank of a pair may connect. If both do at once, the higher one's connection is kept.
"""
from libc.errno cimport EAGAIN, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.stdlib cimport malloc

from pyx.base.errors cimport fail, last_error
from pyx.base.system cimport thread_start
from pyx.group.core.abort cimport abort_apply, abort_check, describe_loss, group_changed
from pyx.group.core.control cimport (
    group_connect, group_disconnect, identity_of, recv_control, send_control,
)
from pyx.group.core.deadline cimport count_event, deadline_interval, deadline_retry
from pyx.group.core.types cimport (
    ABORT, ACCEPT, CONTROL_TEXT, FOR_COLLECTIVES, FOR_CONTROL, FOR_PROGRAM, LEAVE, REJECT,
    Connection, ControlMessage, Identity, Member, address_of,
)
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_ENDED, SKIFF_WATCH_WAITING, skiff_accept, skiff_connect_wait,
    skiff_listener_watch, skiff_state, skiff_unwatch, skiff_watch,
)
from pyx.includes.atomic cimport (
    atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer, atomic_swap,
)
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake, now


cdef void on_member_event(void* member, unsigned state) noexcept nogil:
    if state & (SKIFF_CAN_RECV | SKIFF_ENDED):
        atomic_set(&(<Member*>member).has_event, True)
        count_event(&(<Member*>member).group.events, state)


cdef int start_connect(Group* group, uint32_t rank, Purpose purpose) noexcept nogil:
    """Does nothing if it is open or pending. Gives the error of an earlier attempt."""
    cdef Member* member = &group.members[rank]
    cdef Connection* connection = &member.connections[<int>purpose]
    cdef int result = 0
    pthread_mutex_lock(&group.lock)
    if connection.open == NULL and member.unreachable != NULL:
        result = fail(member.unreachable.code, "%s", member.unreachable.text)
    elif connection.open == NULL and connection.pending == NULL:
        result = (group_connect(group, address_of(group, rank), purpose, group.unique_id,
                                &connection.pending)
                  or skiff_watch(connection.pending, SKIFF_WATCH_WAITING, on_member_event, member,
                                 &connection.watcher))
    pthread_mutex_unlock(&group.lock)
    return result


cdef void accept_or_reject(Group* group, skiff_endpoint* endpoint) noexcept nogil:
    cdef Identity identity
    cdef Connection* connection
    cdef bint kept = False
    if (identity_of(group, endpoint, &identity) and identity.rank < group.size
            and identity.purpose < <unsigned>FOR_CONTROL):
        connection = &group.members[identity.rank].connections[identity.purpose]
        pthread_mutex_lock(&group.lock)
        kept = (connection.open == NULL
                and (connection.pending == NULL or identity.rank > group.rank))
        send_control(endpoint, ACCEPT if kept else REJECT, EAGAIN, 0, "")
        if kept:
            atomic_set_pointer(&connection.open, endpoint)
        pthread_mutex_unlock(&group.lock)
    group_changed(group)
    if not kept:
        group_disconnect(endpoint)


cdef void finish_connect(Member* member, Connection* connection) noexcept nogil:
    cdef Group* group = member.group
    cdef ControlMessage message
    pthread_mutex_lock(&group.lock)
    pending = connection.pending
    if pending == NULL or not skiff_state(pending) & (SKIFF_CAN_RECV | SKIFF_ENDED):
        pthread_mutex_unlock(&group.lock)
        return
    cdef int result = skiff_connect_wait(pending, 0) or recv_control(pending, &message, 1)
    if result == 0 and message.kind == <unsigned>ACCEPT and connection.open == NULL:
        atomic_set_pointer(&connection.open, pending)
    elif result < 0 and member.unreachable == NULL:
        member.unreachable = <ControlMessage*>malloc(sizeof(ControlMessage))
        if member.unreachable != NULL:
            member.unreachable.code = -result
            snprintf(member.unreachable.text, CONTROL_TEXT, "%.*s", CONTROL_TEXT - 1, last_error())
    skiff_unwatch(connection.watcher)
    connection.pending, connection.watcher = NULL, NULL
    pthread_mutex_unlock(&group.lock)
    group_changed(group)
    if connection.open != pending:
        group_disconnect(pending)


cdef void receive_aborts(Member* member, skiff_endpoint* control) noexcept nogil:
    cdef ControlMessage message
    cdef int result = 0
    while result != -ETIMEDOUT and not member.has_left and (
            skiff_state(control) & (SKIFF_CAN_RECV | SKIFF_ENDED)):
        result = recv_control(control, &message, 1)
        if result < 0:
            describe_loss(member - member.group.members, message.text)
        member.has_left = result < 0 or message.kind == <unsigned>LEAVE
        abort_apply(member.group, ABORT, 0 if result < 0 else message.calls, message.text)


cdef void handle_events(Member* member) noexcept nogil:
    cdef int purpose
    for purpose in range(<int>FOR_CONTROL):
        finish_connect(member, &member.connections[purpose])
    if member.connections[<int>FOR_CONTROL].open != NULL:
        receive_aborts(member, member.connections[<int>FOR_CONTROL].open)


cdef void* thread_main(void* context) noexcept nogil:
    cdef Group* group = <Group*>context
    cdef skiff_endpoint* endpoint
    cdef uint32_t rank
    cdef int events = atomic_get(&group.events)
    while not atomic_get(&group.closing):
        while skiff_accept(group.listener, 0, &endpoint) == 0:
            accept_or_reject(group, endpoint)
        for rank in range(group.size):
            if atomic_swap(&group.members[rank].has_event, False):
                handle_events(&group.members[rank])
        futex_wait(&group.events, events, INFINITY)
        events = atomic_get(&group.events)
    pthread_mutex_lock(&group.lock)  # which keeps the group alive until we are done
    atomic_set(&group.has_thread, False)
    futex_wake(&group.has_thread)
    pthread_mutex_unlock(&group.lock)
    return NULL


cdef int connection_thread_start(Group* group) noexcept nogil:
    cdef int result = skiff_listener_watch(group.listener, count_event, &group.events,
                                           &group.watcher)
    cdef uint32_t rank
    for rank in range(group.size):
        control = &group.members[rank].connections[<int>FOR_CONTROL]
        if result == 0 and control.open != NULL:
            result = skiff_watch(control.open, 0, on_member_event, &group.members[rank],
                                 &control.watcher)
    group.has_thread = True
    result = result or thread_start("skiff-group", thread_main, group)
    if result < 0:
        group.has_thread = False
    return result


cdef void connection_thread_stop(Group* group) noexcept nogil:
    count_event(&group.events, 0)
    while atomic_get(&group.has_thread):
        futex_wait(&group.has_thread, True, INFINITY)
    pthread_mutex_lock(&group.lock)
    pthread_mutex_unlock(&group.lock)


cdef int group_endpoint(const Deadline* deadline, uint32_t rank, Purpose purpose,
                        skiff_endpoint** endpoint) noexcept nogil:
    cdef Group* group = deadline.group
    cdef Connection* connection = &group.members[rank].connections[<int>purpose]
    # In a collective the other rank wants it too, so at first only the higher one connects.
    cdef bint connects = purpose == FOR_PROGRAM or group.rank > rank
    cdef double connect_time = now() + deadline_interval(deadline)
    cdef int result = 0, changes
    while result == 0:
        changes = atomic_get(&group.changes)
        endpoint[0] = <skiff_endpoint*>atomic_get_pointer(&connection.open)
        if endpoint[0] != NULL:
            return 0
        if connects or atomic_get_pointer(&group.members[rank].unreachable) != NULL:
            result = start_connect(group, rank, purpose)
        if purpose == FOR_COLLECTIVES and group.rank < rank:
            result = 0  # it may be behind a NAT; if it cannot connect either, the group aborts
        if result < 0:
            return result
        futex_wait(&group.changes, changes, now() + deadline_interval(deadline))
        connects, result = now() >= connect_time, -ETIMEDOUT
        if deadline_retry(deadline, &result):
            result = abort_check(group) if connects and purpose == FOR_COLLECTIVES else 0
    return result
