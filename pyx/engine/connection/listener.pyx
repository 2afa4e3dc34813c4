"""skiff.h's calls that open a listener, accept from it and close it."""
from libc.errno cimport EBADF, ETIMEDOUT
from libc.stdlib cimport calloc

from pyx.base.errors cimport fail, fail_memory, fail_wait
from pyx.base.fork cimport current_generation, descriptor_close
from pyx.base.log cimport LOG_INFO, log_write
from pyx.base.settings.store cimport settings_resolve
from pyx.base.sockets cimport address_is_unix, address_to_advertise, socket_adopt, socket_listen
from pyx.base.system cimport deadline_after, live
from pyx.base.unix_socket cimport unix_socket_listen, unix_socket_remove
from pyx.engine.api.close cimport (
    CloseStep, ReleaseScope, close_in_steps, endpoint_await_release, endpoint_disconnect,
    release_await, release_check,
)
from pyx.engine.api.deregister cimport listener_deregister_all
from pyx.engine.connection.accept_queue cimport accept_queue_pop, listener_publish_state
from pyx.engine.connection.connection cimport connection_close, connection_new
from pyx.engine.connection.control cimport connection_watch, control_state, reserve_restore
from pyx.engine.connection.control_thread cimport control_thread_start
from pyx.engine.connection.disconnect_reason cimport reason_await_queries
from pyx.engine.connection.keepalive cimport control_accept
from pyx.engine.connection.params cimport params_free, params_of, params_read
from pyx.engine.core.locks cimport (
    check_control_locked, control_lock, control_unlock, listener_lock, listener_unlock,
)
from pyx.engine.core.references cimport endpoint_drop, listener_check, listener_drop, listener_hold
from pyx.engine.core.types cimport LISTENING, ConnectParams, Connection, Endpoint, Listener
from pyx.engine.core.waitqueue cimport waitq_prepare, waitq_sleep
from pyx.engine.submit.flush cimport close_flush_await, close_flush_begin
from pyx.includes.api cimport (
    SKIFF_DEFER_ACCEPT, SKIFF_FOREVER, SKIFF_LISTENER_OFFSETS, SKIFF_USE_SOCKET, skiff_endpoint,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.closing_api cimport (
    CLOSING_AWAITS_RELEASE, CLOSING_BEGINS, CLOSING_FLUSHES_LINK, CLOSING_PAUSED, Closing,
)
from pyx.includes.linux cimport EPOLLIN, SHUT_RDWR, shutdown
from pyx.includes.threads cimport now


cdef int open_socket(Listener* listener, const char* address,
                     const skiff_options* options) noexcept nogil:
    cdef int socket
    if options.flags & SKIFF_USE_SOCKET:
        socket = socket_adopt(options.socket)
    elif address_is_unix(address):
        socket = unix_socket_listen(address, listener.socket_file)
    else:
        return socket_listen(address, listener.address)
    if socket >= 0:
        address_to_advertise(socket, listener.address)
    return socket


cdef void remove_socket_file(Listener* listener) noexcept nogil:
    """Only once, since a later listener's file may get the same inode."""
    listener_lock(listener)
    if listener.socket_file[1]:
        unix_socket_remove(listener.address, listener.socket_file)
    listener.socket_file[1] = 0
    listener_unlock(listener)


cdef int control_listen(Listener* listener, int socket, Role role,
                        ConnectParams* params) noexcept nogil:
    """Takes over the socket and the parameters. A worker listener has no socket."""
    check_control_locked()
    cdef Connection* connection = NULL
    cdef int result = (control_thread_start() or reserve_restore()
                       or connection_new(LISTENING, params, &connection))
    if result < 0:
        descriptor_close(socket)
        return result
    connection.socket, connection.role = socket, role
    connection.listener, listener.connection = listener_hold(listener), connection
    result = 0 if role.worker_id else connection_watch(connection, socket, EPOLLIN)
    if result < 0:
        connection_close(connection, 0)
    elif not role.worker_id:
        log_write(params_of(connection).settings, LOG_INFO, "listening on %s", listener.address)
    return result


cdef int start_listening(Listener* listener, const char* address, const skiff_options* options,
                         Role role, ConnectParams* params) noexcept nogil:
    listener.generation = current_generation()
    listener.deferred = options.flags & SKIFF_DEFER_ACCEPT
    listener.backlog = options.backlog
    listener.next_offset = SKIFF_LISTENER_OFFSETS
    listener.is_worker_listener = role.worker_id != 0
    cdef int socket = -1 if role.worker_id else open_socket(listener, address, options)
    if socket < 0 and not role.worker_id:
        return socket
    control_lock()
    cdef int result = control_listen(listener, socket, role, params)
    control_unlock()
    if result < 0:
        remove_socket_file(listener)
    return result


cdef int listener_open(const char* address, const skiff_options* given, Role role,
                       skiff_listener** out) noexcept nogil:
    cdef skiff_options options
    cdef ConnectParams params
    cdef int result = params_read(given, &options, &params)
    if result < 0:
        return result
    cdef Listener* listener = <Listener*>calloc(1, sizeof(Listener))
    if listener == NULL:
        result = fail_memory()
    else:
        atomic_add(&live().listeners, 1)
        listener_hold(listener)
        result = (settings_resolve(params.settings, &listener.settings)
                  or start_listening(listener, address, &options, role, &params))
        if result < 0:
            listener_drop(listener)
        else:
            out[0] = <skiff_listener*>listener
    params_free(&params)
    return result


cdef public int skiff_listen(const char* address, const skiff_options* options,
                             skiff_listener** out) noexcept nogil:
    return listener_open(address, options, Role(False, -1, 0), out)


cdef public const char* skiff_listener_address(const skiff_listener* listener) noexcept nogil:
    return (<const Listener*>listener).address


cdef public int skiff_accept(skiff_listener* handle, double timeout,
                             skiff_endpoint** out) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    cdef double deadline = deadline_after(timeout)
    cdef int wakeups
    cdef int result = listener_check(listener)
    if result < 0:
        return result
    listener_hold(listener)
    listener_lock(listener)
    listener.acceptors += 1
    while result == 0 and not (listener.closed or listener.waiting):
        wakeups = waitq_prepare(&listener.waitq)
        listener_unlock(listener)
        result = waitq_sleep(&listener.waitq, wakeups, deadline) or (0 if deadline else -ETIMEDOUT)
        listener_lock(listener)
    listener.acceptors -= 1
    if listener.closed:
        result = fail(EBADF, "the listener is closed")
    elif listener.waiting:
        out[0], result = <skiff_endpoint*>accept_queue_pop(listener), 0
    else:
        fail_wait(result)
    listener_unlock(listener)
    if result == 0 and listener.deferred:
        control_accept(<Endpoint*>out[0])
    listener_drop(listener)
    return result


cdef void control_stop_listening(Listener* listener) noexcept nogil:
    """Closes the listening socket, and the connections that are still in their handshake."""
    control_lock()
    if listener.connection != NULL and listener.connection.role.is_dispatcher:
        control_unlock()
        reason_await_queries()
        control_lock()
    cdef Connection* parent = listener.connection
    cdef Connection* connection = control_state().connections
    if parent != NULL:
        while connection != NULL:
            if connection.parent == parent:
                connection_close(connection, 0)
            connection = connection.next
        shutdown(parent.socket, SHUT_RDWR)  # the caller may still hold a duplicate
        connection_close(parent, 0)
    control_unlock()


cdef Endpoint* close_unaccepted(Listener* listener) noexcept nogil:
    """Starts to close the endpoints that nobody accepted. Returns a list of references to them."""
    cdef Endpoint* closing_list = NULL
    cdef Endpoint* ep
    while listener.waiting:
        ep = accept_queue_pop(listener)
        if ep.link.manual_progress:
            close_flush_begin(ep)
        else:
            endpoint_disconnect(ep)
        ep.conn.next_closing, closing_list = closing_list, ep
    return closing_list


cdef void begin_closing(Listener* listener, Closing* closing) noexcept nogil:
    """Tells every peer before waiting for any, so that a frozen one delays no other."""
    remove_socket_file(listener)
    control_stop_listening(listener)
    listener_lock(listener)
    atomic_set(&listener.closed, True)
    closing.endpoints = close_unaccepted(listener)
    listener_deregister_all(listener)
    listener_publish_state(listener)
    listener_unlock(listener)
    closing.stage, closing.since = CLOSING_FLUSHES_LINK, now()


cdef int disconnect_unaccepted(Closing* closing) noexcept nogil:
    """Disconnects each unaccepted endpoint once its link is flushed."""
    cdef Endpoint* ep = <Endpoint*>closing.endpoints
    while ep != NULL:
        if close_flush_await(ep, closing) != 0:
            return CLOSING_PAUSED
        endpoint_disconnect(ep)
        ep = ep.conn.next_closing
    closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()
    return 0


cdef int drop_unaccepted(Closing* closing) noexcept nogil:
    """Waits briefly for each of their peers to hang up, and drops the references."""
    cdef Endpoint* ep
    while closing.endpoints != NULL:
        ep = <Endpoint*>closing.endpoints
        if endpoint_await_release(ep, closing) != 0:
            return CLOSING_PAUSED
        closing.endpoints = ep.conn.next_closing
        endpoint_drop(ep)
    return 0


cdef public int skiff_listener_close_step(skiff_listener* handle, Closing* closing) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    if listener == NULL or listener.generation != current_generation():
        return 0
    if closing.stage == CLOSING_BEGINS:
        begin_closing(listener, closing)
    if closing.stage == CLOSING_FLUSHES_LINK and disconnect_unaccepted(closing) != 0:
        return CLOSING_PAUSED
    return (drop_unaccepted(closing)
            or release_await(ReleaseScope(NULL, listener, NULL), closing, closing.deadline))


cdef public int skiff_listener_timed_shutdown(skiff_listener* handle,
                                              double timeout) noexcept nogil:
    return close_in_steps(<CloseStep>skiff_listener_close_step, handle, timeout)


cdef public int skiff_listener_shutdown(skiff_listener* handle) noexcept nogil:
    return skiff_listener_timed_shutdown(handle, SKIFF_FOREVER)


cdef public int skiff_listener_close(skiff_listener* handle) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    if listener == NULL or listener.generation != current_generation():
        return 0
    cdef int result = (release_check(ReleaseScope(NULL, listener, NULL))
                       if atomic_get(&listener.closed) else skiff_listener_shutdown(handle))
    listener_drop(listener)
    return result
