"""The gateway's client: sends an endpoint's calls to a gateway, which runs the vendor's library."""
from libc.errno cimport EINPROGRESS, EINTR, ENODEV, ENOMEM, EOPNOTSUPP
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from posix.fcntl cimport F_SETFD, fcntl

from forwarder.scif.abi cimport SCIF_RMA_ORDERED
from forwarder.scif.base.checks cimport check_transfer
from forwarder.scif.common.stream cimport Stream, stream_init
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, CONNECTED, CONNECT_PENDING, GATEWAY, LISTENING, EventWindow, GatewayClient,
    State, check_connected, endpoint_release,
)
from forwarder.scif.core.table cimport table_close, table_open
from forwarder.scif.remote.gateway_connect cimport gateway_connect, gateway_join
from forwarder.scif.remote.gateway_windows cimport (
    gateway_events_start, gateway_events_update, gateway_list_add, gateway_list_exchange,
    gateway_list_remove, shadows_drop, shadows_note_activity, shadows_register,
)
from forwarder.scif.remote.rpc cimport Call, blocking_call, rpc_call, rpc_transfer
from forwarder.scif.request cimport (
    ACCEPT, BIND, CLOSE, CONNECT, CONTINUED, LISTEN, MARK, OPEN, PULL, PUSH, READ, RECV, REDUCE,
    REGISTER, SEND, SIGNAL, UNREGISTER, WAIT, WRITE, request_of,
)
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_settings_free, skiff_settings_number, skiff_shutdown,
    skiff_window_close,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock

cdef enum:
    MAX_DOORBELL = 256


cdef int attach(Endpoint* endpoint, const skiff_settings* settings, uint64_t ticket) noexcept nogil:
    cdef Request req = request_of(OPEN, 0)
    cdef EventWindow* event_window = <EventWindow*>calloc(1, sizeof(EventWindow))
    cdef GatewayClient* client = (<GatewayClient*>calloc(1, sizeof(GatewayClient)) if event_window
                                  else NULL)
    if client == NULL:
        free(event_window)
        return -ENOMEM
    event_window.references, client.event_window = 1, event_window
    client.interval = skiff_settings_number(settings, "scif_gateway_interval")
    client.stream.broken = True
    endpoint.gateway = client
    gateway_list_add(client)
    cdef int result = (gateway_connect(settings, &endpoint.link)
                       or gateway_events_start(endpoint, client))
    if result < 0:
        return result
    pthread_mutex_lock(&client.rpc_lock)
    stream_init(&client.stream, endpoint.link, -1)
    req.values[0] = ticket
    result = rpc_call(&client.stream, &req, NULL)
    pthread_mutex_unlock(&client.rpc_lock)
    gateway_events_update(endpoint, 0)
    return -ENODEV if client.stream.broken else result


cdef int open_with(skiff_settings* settings, uint64_t ticket) noexcept nogil:
    """With a ticket it is an accepted endpoint, and the settings stay its listener's."""
    cdef Endpoint* endpoint
    cdef int epd = table_open(GATEWAY, &endpoint)
    if epd < 0:
        return epd
    cdef int result = attach(endpoint, settings, ticket)
    if result < 0:
        table_close(endpoint, epd)
        return result
    if ticket:
        fcntl(epd, F_SETFD, 0)
        endpoint.state, endpoint.connected = CONNECTED, True
    else:
        endpoint.settings = settings
    endpoint_release(endpoint)
    return epd


cdef int gateway_open(skiff_settings* settings) noexcept nogil:
    cdef int result = gateway_join(settings) or open_with(settings, 0)
    if result < 0:
        skiff_settings_free(settings)
    return result


cdef void update_state(Endpoint* endpoint, int opcode, int64_t result) noexcept nogil:
    cdef State state = endpoint.state
    if result >= 0:
        state = BOUND if opcode == BIND else LISTENING if opcode == LISTEN else CONNECTED
    elif opcode == CONNECT and result == -EINPROGRESS:
        state = CONNECT_PENDING
    elif opcode == CONNECT and state == CONNECT_PENDING and result != -ENODEV:
        state = BOUND
    pthread_mutex_lock(&endpoint.lock)
    if endpoint.state != CLOSED:
        endpoint.state = state
    pthread_mutex_unlock(&endpoint.lock)
    atomic_set(&endpoint.connected, state == CONNECTED)


cdef int exchange_options(const Request* req) noexcept nogil:
    if req.opcode in (READ, WRITE):  # a short one may ring or poll a doorbell
        if req.length > MAX_DOORBELL and not req.flags & SCIF_RMA_ORDERED:
            return 0
        return PUSH if req.opcode == WRITE else PULL
    if req.opcode == SIGNAL:
        return PUSH | PULL
    if req.opcode == MARK or (req.opcode == SEND and not req.options & CONTINUED):
        return PUSH
    return PULL if req.opcode in (RECV, WAIT, UNREGISTER, CLOSE) else 0


cdef int64_t call_locked(Endpoint* endpoint, GatewayClient* client, Request* req) noexcept nogil:
    if req.opcode in (READ, WRITE):
        return (check_connected(endpoint) or check_transfer(req)
                or rpc_transfer(&client.stream, req, client.shadows))
    if req.opcode == REGISTER:
        return shadows_register(endpoint, client, req)
    req.options |= exchange_options(req)
    cdef int64_t result = rpc_call(&client.stream, req, client.shadows)
    if req.opcode in (BIND, LISTEN, CONNECT):
        update_state(endpoint, req.opcode, result)
    elif req.opcode == UNREGISTER and result == 0:
        shadows_drop(client, req.remote, req.length)
    elif req.opcode == ACCEPT and result == 0:
        result = req.values[1] = open_with(endpoint.settings, req.values[1])
    return min(result, 0) if req.opcode == ACCEPT else result


cdef int64_t call_once(Endpoint* endpoint, Stream* stream, Request* req) noexcept nogil:
    cdef GatewayClient* client = endpoint.gateway
    cdef int64_t result = -EINTR
    pthread_mutex_lock(&client.rpc_lock)
    if atomic_get(&endpoint.state) != CLOSED:
        result = call_locked(endpoint, client, req)
        result = -ENODEV if stream.broken or (result < 0 and client.lost) else result
        gateway_events_update(endpoint, SKIFF_ENDED if stream.broken else 0)
        shadows_note_activity(client)
    pthread_mutex_unlock(&client.rpc_lock)
    return result


cdef int64_t gateway_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil:
    cdef GatewayClient* client = endpoint.gateway
    cdef int exchanges = exchange_options(req)
    # Any request but a transfer carries its own endpoint's changes.
    cdef GatewayClient* skip = NULL if req.opcode in (READ, WRITE) else client
    if req.opcode >= REDUCE or req.type:
        return -EOPNOTSUPP
    if client == NULL:
        return -ENODEV
    if exchanges & PUSH:
        gateway_list_exchange(skip, PUSH)
    cdef int64_t result = blocking_call(Call(endpoint, epd, &client.stream, call_once), req)
    if exchanges & PULL and (result != 0 or req.opcode != RECV):
        gateway_list_exchange(skip, PULL)
    return result


cdef void gateway_close(Endpoint* endpoint) noexcept nogil:
    cdef GatewayClient* client = endpoint.gateway
    cdef Request req = request_of(CLOSE, 0)
    if client == NULL:
        return
    gateway_list_remove(client)
    pthread_mutex_lock(&client.rpc_lock)
    call_locked(endpoint, client, &req)
    shadows_drop(client, 0, <uint64_t>-1)
    pthread_mutex_unlock(&client.rpc_lock)
    skiff_shutdown(endpoint.link, SKIFF_FOREVER)
    skiff_window_close(client.event_handle)
