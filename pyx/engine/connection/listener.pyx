"""A listener's endpoints and its accept queue.

The list holds a reference to each endpoint. Accepting takes another, for the caller.
"""
from libc.errno cimport EBADF, EINVAL, ENOMEM, ETIMEDOUT
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory, fail_wait
from pyx.base.fork cimport check_generation, current_generation
from pyx.base.sockets cimport address_is_unix, address_to_dial, socket_adopt, socket_listen
from pyx.base.system cimport deadline_after, live
from pyx.base.unix_socket cimport socket_file_listen, socket_file_remove
from pyx.engine.api.deregister cimport window_withdraw
from pyx.engine.api.release cimport Subject, release_await, release_check
from pyx.engine.connection.accept cimport control_listen, control_stop_listening
from pyx.engine.connection.close cimport closing_within, endpoint_await_release, endpoint_disconnect
from pyx.engine.connection.control cimport control_lock, control_unlock
from pyx.engine.connection.keepalive cimport control_accept
from pyx.engine.connection.listener_stats cimport count_departure
from pyx.engine.connection.options cimport terms_free, terms_read
from pyx.engine.core.endpoint cimport (
    endpoint_drop, endpoint_fail, endpoint_hold, endpoint_lock, endpoint_unlock,
)
from pyx.engine.core.types cimport Terms, Window
from pyx.engine.core.waitqueue cimport bell_prepare, bell_ring, bell_sleep
from pyx.engine.core.window_table cimport catalog_clear, catalog_nth
from pyx.engine.progress.progress cimport catch_up
from pyx.engine.submit.flush cimport farewell_await, farewell_begin
from pyx.engine.window.local cimport window_grant
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_DEFER_ACCEPT, SKIFF_ENDED, SKIFF_FOREVER, SKIFF_LISTENER_OFFSETS,
    SKIFF_USE_SOCKET, skiff_endpoint,
)
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer,
)
from pyx.includes.closing_api cimport (
    CLOSING_AWAITS_RELEASE, CLOSING_BEGINS, CLOSING_PAUSED, CLOSING_SAYS_FAREWELL, Closing,
)
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport now


cdef Listener* listener_hold(Listener* listener) noexcept nogil:
    atomic_add(&listener.references, 1)
    return listener


cdef void listener_drop(Listener* listener) noexcept nogil:
    if atomic_add(&listener.references, -1) == 0:
        catalog_clear(&listener.windows)
        free(listener)
        atomic_add(&live().listeners, -1)


cdef int listener_check(const Listener* listener) noexcept nogil:
    if listener == NULL:
        return fail(EINVAL, "the listener is NULL")
    return check_generation(listener.generation)


cdef void announce_state(Listener* listener) noexcept nogil:
    atomic_set(&listener.bell.state, (SKIFF_CAN_RECV if listener.waiting else 0)
               | (SKIFF_ENDED if listener.closed else 0))
    bell_ring(&listener.bell)


cdef bint listener_has_room(Listener* listener) noexcept nogil:
    pthread_mutex_lock(&listener.lock)
    cdef bint room = not listener.deferred or listener.waiting < listener.backlog
    pthread_mutex_unlock(&listener.lock)
    return room


cdef void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil:
    """Takes over the caller's reference."""
    cdef size_t at
    pthread_mutex_lock(&listener.lock)
    ep.previous = listener.last
    (&listener.last.next if listener.last != NULL else &listener.first)[0] = ep
    listener.last = ep
    if listener.first_waiting == NULL:
        listener.first_waiting = ep
    listener.waiting += 1
    listener.total_peers += 1
    endpoint_lock(ep)
    for at in range(listener.windows.count):
        if not ep.error and window_grant(ep, <Window*>catalog_nth(&listener.windows, at)) < 0:
            endpoint_fail(ep, ENOMEM)
    endpoint_unlock(ep)
    announce_state(listener)
    pthread_mutex_unlock(&listener.lock)


cdef void unlist(Listener* listener, Endpoint* ep) noexcept nogil:
    if listener.first_waiting == ep:
        listener.first_waiting = ep.next
    if atomic_get_pointer(&listener.last_notifier) == ep:
        atomic_set_pointer(&listener.last_notifier, NULL)
    (&ep.previous.next if ep.previous != NULL else &listener.first)[0] = ep.next
    (&ep.next.previous if ep.next != NULL else &listener.last)[0] = ep.previous
    endpoint_drop(ep)


cdef void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil:
    """The endpoint has ended. It stays in the queue if accepting it would tell someone anything."""
    pthread_mutex_lock(&listener.lock)
    endpoint_lock(ep)
    ep.detached = True
    count_departure(listener, ep)
    endpoint_unlock(ep)
    if ep.accepted:
        unlist(listener, ep)
    elif (listener.deferred or listener.unattended
          or not (ep.mailbox.head != NULL or listener.acceptors)):
        listener.waiting -= 1
        unlist(listener, ep)
        announce_state(listener)
    pthread_mutex_unlock(&listener.lock)


cdef void listener_catch_up(Listener* listener) noexcept nogil:
    """Takes in the notifications that did not wake us, and asks to be woken by the next."""
    pthread_mutex_lock(&listener.lock)
    cdef Endpoint* ep = listener.first
    while ep != NULL:
        if ep.instant or ep.ordered or atomic_get(&ep.lapse.watched):
            endpoint_lock(ep)
            catch_up(ep)
            endpoint_unlock(ep)
        ep = ep.next
    pthread_mutex_unlock(&listener.lock)


cdef Endpoint* take_waiting(Listener* listener) noexcept nogil:
    cdef Endpoint* ep = endpoint_hold(listener.first_waiting)
    listener.first_waiting = ep.next
    listener.waiting -= 1
    ep.accepted = True
    if ep.detached:
        unlist(listener, ep)
    announce_state(listener)
    return ep


cdef public int skiff_accept(skiff_listener* handle, double timeout,
                             skiff_endpoint** out) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    cdef double deadline = deadline_after(timeout)
    cdef int rings
    cdef int result = listener_check(listener)
    if result < 0:
        return result
    listener_hold(listener)
    pthread_mutex_lock(&listener.lock)
    listener.acceptors += 1
    while result == 0 and not (listener.closed or listener.waiting):
        rings = bell_prepare(&listener.bell)
        pthread_mutex_unlock(&listener.lock)
        result = bell_sleep(&listener.bell, rings, deadline) or (0 if deadline else -ETIMEDOUT)
        pthread_mutex_lock(&listener.lock)
    listener.acceptors -= 1
    if listener.closed:
        result = fail(EBADF, "the listener is closed")
    elif listener.waiting:
        out[0], result = <skiff_endpoint*>take_waiting(listener), 0
    else:
        fail_wait(result)
    pthread_mutex_unlock(&listener.lock)
    if result == 0 and listener.deferred:
        control_accept(<Endpoint*>out[0])
    listener_drop(listener)
    return result


cdef int open_socket(Listener* listener, const char* address,
                     const skiff_options* options) noexcept nogil:
    cdef int socket
    if options.flags & SKIFF_USE_SOCKET:
        socket = socket_adopt(options.socket)
    elif address_is_unix(address):
        socket = socket_file_listen(address, listener.socket_file)
    else:
        return socket_listen(address, listener.address)
    if socket >= 0:
        address_to_dial(socket, listener.address)
    return socket


cdef void remove_socket_file(Listener* listener) noexcept nogil:
    """Only once, since a later listener's file may get the same inode."""
    pthread_mutex_lock(&listener.lock)
    if listener.socket_file[1]:
        socket_file_remove(listener.address, listener.socket_file)
    listener.socket_file[1] = 0
    pthread_mutex_unlock(&listener.lock)


cdef int start_listening(Listener* listener, const char* address, const skiff_options* options,
                         Role role, Terms* terms) noexcept nogil:
    listener.generation = current_generation()
    listener.deferred = options.flags & SKIFF_DEFER_ACCEPT
    listener.backlog = options.backlog
    listener.next_offset = SKIFF_LISTENER_OFFSETS
    listener.unattended = role.room != 0
    cdef int socket = -1
    if not role.room:
        socket = open_socket(listener, address, options)
        if socket < 0:
            return socket
    control_lock()
    cdef int result = control_listen(listener, socket, role, terms)
    control_unlock()
    if result < 0:
        remove_socket_file(listener)
    return result


cdef int listener_open(const char* address, const skiff_options* given, Role role,
                       skiff_listener** out) noexcept nogil:
    cdef skiff_options options
    cdef Terms terms
    cdef int result = terms_read(given, &options, &terms)
    if result < 0:
        return result
    cdef Listener* listener = <Listener*>calloc(1, sizeof(Listener))
    if listener == NULL:
        result = fail_memory()
    else:
        atomic_add(&live().listeners, 1)
        result = start_listening(listener_hold(listener), address, &options, role, &terms)
        if result < 0:
            listener_drop(listener)
        else:
            out[0] = <skiff_listener*>listener
    terms_free(&terms)
    return result


cdef public int skiff_listen(const char* address, const skiff_options* options,
                             skiff_listener** out) noexcept nogil:
    return listener_open(address, options, Role(False, -1, 0), out)


cdef public const char* skiff_listener_address(const skiff_listener* listener) noexcept nogil:
    return (<const Listener*>listener).address


cdef Endpoint* turn_away_waiting(Listener* listener) noexcept nogil:
    """Begins to close the endpoints that nobody accepted, and returns them, held and chained."""
    cdef Endpoint* chain = NULL
    cdef Endpoint* ep
    while listener.waiting:
        ep = take_waiting(listener)
        if ep.driven:
            farewell_begin(ep)
        else:
            endpoint_disconnect(ep)
        ep.next_closing, chain = chain, ep
    return chain


cdef void begin_closing(Listener* listener, Closing* closing) noexcept nogil:
    """Tells every peer before waiting for any, so that a frozen one delays no other."""
    remove_socket_file(listener)
    control_stop_listening(listener)
    pthread_mutex_lock(&listener.lock)
    atomic_set(&listener.closed, True)
    closing.endpoints = turn_away_waiting(listener)
    while listener.windows.count > 0:
        window_withdraw(<Window*>catalog_nth(&listener.windows, 0))
    announce_state(listener)
    pthread_mutex_unlock(&listener.lock)
    closing.stage, closing.since = CLOSING_SAYS_FAREWELL, now()


cdef int disconnect_waiting(Closing* closing) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>closing.endpoints
    while ep != NULL:
        if farewell_await(ep, closing) != 0:
            return CLOSING_PAUSED
        endpoint_disconnect(ep)
        ep = ep.next_closing
    closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()
    return 0


cdef int drop_waiting(Closing* closing) noexcept nogil:
    cdef Endpoint* ep
    while closing.endpoints != NULL:
        ep = <Endpoint*>closing.endpoints
        if endpoint_await_release(ep, closing) != 0:
            return CLOSING_PAUSED
        closing.endpoints = ep.next_closing
        endpoint_drop(ep)
    return 0


cdef public int skiff_listener_close_step(skiff_listener* handle, Closing* closing) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    if listener == NULL or listener.generation != current_generation():
        return 0
    if closing.stage == CLOSING_BEGINS:
        begin_closing(listener, closing)
    if closing.stage == CLOSING_SAYS_FAREWELL and disconnect_waiting(closing) != 0:
        return CLOSING_PAUSED
    return drop_waiting(closing) or release_await(Subject(NULL, listener, NULL), closing,
                                                  closing.deadline)


cdef public int skiff_listener_timed_shutdown(skiff_listener* handle,
                                              double timeout) noexcept nogil:
    cdef Closing closing = closing_within(timeout)
    cdef int result = CLOSING_PAUSED
    while result > 0:
        result = skiff_listener_close_step(handle, &closing)
    return result


cdef public int skiff_listener_shutdown(skiff_listener* handle) noexcept nogil:
    return skiff_listener_timed_shutdown(handle, SKIFF_FOREVER)


cdef public int skiff_listener_close(skiff_listener* handle) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    if listener == NULL or listener.generation != current_generation():
        return 0
    cdef int result = (release_check(Subject(NULL, listener, NULL)) if atomic_get(&listener.closed)
                       else skiff_listener_shutdown(handle))
    listener_drop(listener)
    return result
