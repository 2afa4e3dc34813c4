"""skiff.h's calls that connect to a listener. The control thread runs the handshake."""
from libc.errno cimport EINTR, EINVAL, ENOMEM, ETIMEDOUT
from libc.stdio cimport snprintf
from libc.stdlib cimport free
from libc.string cimport memset, strcpy, strlen
from posix.unistd cimport usleep

from pyx.base.errors cimport fail, last_error, struct_import
from pyx.base.resolve cimport ConnectAttempts, attempts_prepare
from pyx.base.sockets cimport address_is_unix, address_text
from pyx.base.system cimport deadline_after
from pyx.engine.connection.connection cimport connection_close, connection_new
from pyx.engine.connection.control_thread cimport control_thread_start
from pyx.engine.connection.dial cimport dial_start
from pyx.engine.connection.lifecycle cimport endpoint_new
from pyx.engine.connection.params cimport params_free, params_read
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport control_lock, control_unlock, endpoint_enter, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport (
    DIALLING, REASON_TEXT, ConnectParams, Connection, Endpoint, Handshake,
)
from pyx.engine.progress.thread cimport progress_thread_prepare
from pyx.engine.progress.wait cimport wait_until
from pyx.includes.api cimport (
    SKIFF_WAIT_FOR_LISTENER, skiff_close, skiff_endpoint, skiff_options, skiff_settings_get,
)
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport sockaddr
from pyx.includes.retrying cimport connect_is_retryable, retry_delay
from pyx.includes.threads cimport now


cdef int check_workspace(const ConnectParams* params) noexcept nogil:
    cdef size_t length = strlen(skiff_settings_get(params.settings, "workspace"))
    if length < SKIFF_MAX_WORKSPACE:
        return 0
    return fail(EINVAL, "the workspace setting has %zu bytes; give a name of at most %d", length,
                SKIFF_MAX_WORKSPACE - 1)


cdef int start_connecting(const char* address, const ConnectAttempts* dialling,
                          ConnectParams* params, Endpoint** out) noexcept nogil:
    """Takes over the resolved addresses. The endpoint reports a failure to reach them."""
    cdef Connection* connection
    cdef int result = (control_thread_start() or progress_thread_prepare(params.settings)
                       or connection_new(DIALLING, params, &connection))
    if result < 0:
        free(dialling.attempts)
        return result
    cdef Handshake* handshake = connection.handshake
    handshake.dialling = dialling[0]
    strcpy(handshake.workspace, skiff_settings_get(handshake.params.settings, "workspace"))
    cdef Endpoint* ep = endpoint_new(handshake.params.settings)
    if ep == NULL:
        connection_close(connection, 0)
        return -ENOMEM
    ep.conn.connection, connection.endpoint = connection, endpoint_hold(ep)
    snprintf(ep.conn.peer_address, sizeof(ep.conn.peer_address), "%s", address)
    if address_is_unix(address):  # with the whole path, which a chain may pass to another process
        address_text(<sockaddr*>&dialling.attempts.address, dialling.attempts.length,
                     ep.conn.peer_address)
    result = dial_start(connection)
    if result < 0:
        connection_close(connection, -result)
    out[0] = ep
    return 0


cdef bint waits_for_listener(const skiff_options* given, skiff_options* rest) noexcept nogil:
    """Whether SKIFF_WAIT_FOR_LISTENER is set. `rest` gets the options without that flag."""
    memset(rest, 0, sizeof(skiff_options))
    if given == NULL or struct_import(rest, sizeof(skiff_options), given) < 0:
        return False
    cdef bint waits = rest.flags & SKIFF_WAIT_FOR_LISTENER
    rest.size, rest.flags = sizeof(skiff_options), rest.flags & ~SKIFF_WAIT_FOR_LISTENER
    return waits


cdef public int skiff_connect_start(const char* address, const skiff_options* given,
                                    skiff_endpoint** out) noexcept nogil:
    cdef skiff_options options
    cdef ConnectParams params
    cdef ConnectAttempts dialling
    if waits_for_listener(given, &options):
        return fail(EINVAL, "only skiff_connect takes SKIFF_WAIT_FOR_LISTENER")
    cdef int result = (params_read(given, &options, &params) or check_workspace(&params)
                       or attempts_prepare(&dialling, address))
    if result == 0:
        control_lock()
        result = start_connecting(address, &dialling, &params, <Endpoint**>out)
        control_unlock()
    params_free(&params)
    return result


cdef bint is_connected_or_failed(Endpoint* ep, void* unused) noexcept nogil:
    return ep.connected or ep.error


cdef int await_connected(Endpoint* ep, double deadline) noexcept nogil:
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    endpoint_hold(ep)
    result = wait_until(ep, is_connected_or_failed, NULL, deadline)
    if result == -ETIMEDOUT or result == -EINTR:
        fail(-result, "cannot connect to %s: %s", ep.conn.peer_address, last_error())
    elif not ep.connected:
        result = endpoint_error(ep)
    endpoint_unlock(ep)
    endpoint_drop(ep)
    return result


cdef public int skiff_connect_wait(skiff_endpoint* endpoint, double timeout) noexcept nogil:
    return await_connected(<Endpoint*>endpoint, deadline_after(timeout))


cdef int connect_once(const char* address, const skiff_options* options, double deadline,
                      skiff_endpoint** out) noexcept nogil:
    cdef skiff_endpoint* endpoint = NULL
    cdef char reason[REASON_TEXT]
    cdef int result = skiff_connect_start(address, options, &endpoint)
    if result < 0:
        return result
    result = await_connected(<Endpoint*>endpoint, deadline)
    while result == -EINTR:
        result = await_connected(<Endpoint*>endpoint, deadline)
    if result == 0:
        out[0] = endpoint
        return 0
    snprintf(reason, sizeof(reason), "%s", last_error())
    skiff_close(endpoint)
    return fail(-result, "%s", reason)


cdef int connect_when_ready(const char* address, const skiff_options* options, double deadline,
                            skiff_endpoint** out) noexcept nogil:
    """Retries, with back-off, while nothing listens at the address."""
    cdef double began = now()
    cdef char cause[REASON_TEXT]
    cdef int result = connect_once(address, options, deadline, out)
    if not connect_is_retryable(-result):
        return result
    while connect_is_retryable(-result):
        snprintf(cause, sizeof(cause), "%s", last_error())
        usleep(<unsigned>(1e6 * min(retry_delay(now() - began), max(deadline - now(), 0.0))))
        result = connect_once(address, options, deadline, out) if now() < deadline else -ETIMEDOUT
    if result == -ETIMEDOUT:
        return fail(ETIMEDOUT, "timed out waiting for a listener: %s", cause)
    return result


cdef public int skiff_connect(const char* address, const skiff_options* given, double timeout,
                              skiff_endpoint** out) noexcept nogil:
    cdef skiff_options options
    cdef double deadline = deadline_after(timeout)
    if waits_for_listener(given, &options):
        return connect_when_ready(address, &options, deadline, out)
    return connect_once(address, given, deadline, out)
