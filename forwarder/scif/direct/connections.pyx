"""Bind, listen, connect, accept, send and receive on a direct endpoint."""
from libc.errno cimport (
    EACCES, EAGAIN, EBADF, ECONNREFUSED, ECONNRESET, EFAULT, EINPROGRESS, EINTR, EINVAL, EISCONN,
    ENODEV, ENOTCONN, EOPNOTSUPP, EPROTO, ETIMEDOUT,
)
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcmp, memcpy, memset, strcmp
from posix.fcntl cimport F_GETFL, F_SETFD, O_NONBLOCK, fcntl

from forwarder.scif.base.agent cimport agent_id, fill_random
from forwarder.scif.base.nodes cimport ADDRESS_CAPACITY, load_settings, node_address, own_node
from forwarder.scif.base.ports cimport htons, ntohs, port_permitted, port_reserve
from forwarder.scif.base.readiness cimport readiness_set
from forwarder.scif.base.syscall cimport is_accessible, should_restart, to_scif_error
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, CONNECTED, CONNECTING, CONNECT_PENDING, DIRECT, LISTENING, UNBOUND,
    endpoint_release,
)
from forwarder.scif.core.table cimport flush_at_exit, table_close, table_open
from forwarder.scif.request cimport BIND, LISTEN, NO_WAIT, RECV, pack_address
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CONNECTED, SKIFF_DEFER_ACCEPT, SKIFF_ENDED, SKIFF_FOREVER,
    SKIFF_USE_SOCKET, SKIFF_WATCH_LENIENT, skiff_accept, skiff_close, skiff_connect_start,
    skiff_connect_wait, skiff_describe, skiff_endpoint, skiff_endpoint_info, skiff_listen,
    skiff_listener_close, skiff_listener_watch, skiff_options, skiff_state, skiff_stream_recv,
    skiff_stream_send, skiff_unwatch, skiff_watch,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock

# What each side sends as it connects. The node and the port are in network byte order.
cdef struct PrivateData:
    char tag[4]
    uint16_t node
    uint16_t port
    uint64_t agent
    uint64_t key[2]  # the connector's


cdef void listener_changed(void* context, unsigned state) noexcept nogil:
    readiness_set(&(<Endpoint*>context).readiness, POLLIN if state & SKIFF_CAN_RECV else 0)


cdef void link_changed(void* context, unsigned state) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>context
    cdef int events = POLLIN if state & SKIFF_CAN_RECV else 0
    if not state & SKIFF_CONNECTED:
        readiness_set(&endpoint.readiness, POLLOUT if state & SKIFF_ENDED else 0)
        return
    if not endpoint.connected:
        atomic_set(&endpoint.connected, True)
    if state & SKIFF_ENDED:
        atomic_set(&endpoint.disconnected, True)
        events |= POLLHUP
    elif state & SKIFF_CAN_SEND:
        events |= POLLOUT
    readiness_set(&endpoint.readiness, events)


cdef void set_connected(Endpoint* endpoint) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    endpoint.is_shm = (skiff_describe(endpoint.link, &info) == 0
                       and strcmp(info.transport, "shm") == 0)
    atomic_set(&endpoint.connected, True)


cdef int watch_link(Endpoint* endpoint) noexcept nogil:
    return skiff_watch(endpoint.link, SKIFF_WATCH_LENIENT, link_changed, endpoint,
                       &endpoint.watcher)


cdef skiff_options options_for(Endpoint* endpoint, PrivateData* data) noexcept nogil:
    memcpy(data.tag, b"SCIF", sizeof(data.tag))
    data.node, data.port = htons(own_node(endpoint.settings)), htons(endpoint.port.number)
    data.agent = agent_id()
    memcpy(data.key, endpoint.key, sizeof(data.key))
    return skiff_options(size=sizeof(skiff_options), flags=0, settings=endpoint.settings, backlog=0,
                         socket=0, greeting=data, greeting_length=sizeof(PrivateData))


cdef bint read_private_data(skiff_endpoint* link, PrivateData* data) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    memset(data, 0, sizeof(PrivateData))
    if skiff_describe(link, &info) == 0:
        memcpy(data, info.greeting, min(info.greeting_length, sizeof(PrivateData)))
    return memcmp(data.tag, b"SCIF", sizeof(data.tag)) == 0


cdef uint64_t agent_of_peer(Endpoint* endpoint) noexcept nogil:
    cdef PrivateData data
    return data.agent if read_private_data(endpoint.link, &data) else 0


cdef int bind_locked(Endpoint* endpoint, uint16_t port) noexcept nogil:
    if not port_permitted(port):
        return -EACCES
    if endpoint.state == CLOSED:
        return -EBADF
    if endpoint.state != UNBOUND:
        return -EINVAL if endpoint.state == BOUND else -EISCONN
    cdef int result = port_reserve(&endpoint.port, endpoint.settings, port)
    if result >= 0:
        endpoint.state = BOUND
    return result


cdef void drop_interrupted_attempt(Endpoint* endpoint) noexcept nogil:
    if endpoint.interrupted:
        skiff_close(endpoint.link)
        endpoint.link, endpoint.interrupted = NULL, False


cdef int listen_locked(Endpoint* endpoint, int backlog) noexcept nogil:
    if endpoint.state == CLOSED:
        return -EBADF
    drop_interrupted_attempt(endpoint)
    if endpoint.state != BOUND:
        return (-EINVAL if endpoint.state == UNBOUND or atomic_get(&endpoint.disconnected)
                else -EISCONN)
    cdef PrivateData data
    cdef skiff_options options = options_for(endpoint, &data)
    options.flags = SKIFF_USE_SOCKET | SKIFF_DEFER_ACCEPT
    options.socket = endpoint.port.socket
    options.backlog = max(backlog, 0)
    cdef int result = skiff_listen("", &options, &endpoint.listener)
    if result < 0:
        return result
    flush_at_exit()
    result = skiff_listener_watch(endpoint.listener, listener_changed, endpoint, &endpoint.watcher)
    if result < 0:
        skiff_listener_close(endpoint.listener)
        endpoint.listener = NULL
        return result
    endpoint.state = LISTENING
    return 0


cdef int connect_error(int result) noexcept nogil:
    if result == -ECONNRESET or result == -EPROTO:  # no Skiff listener accepted it
        return -ECONNREFUSED
    return -ENODEV if result == -ETIMEDOUT else to_scif_error(result)


cdef int start_connecting(Endpoint* endpoint, const char* address) noexcept nogil:
    cdef int result = bind_locked(endpoint, 0) if endpoint.state == UNBOUND else 0
    if result < 0:
        return result
    cdef PrivateData data
    fill_random(endpoint.key, sizeof(endpoint.key))  # a listener that refused us knows the old key
    cdef skiff_options options = options_for(endpoint, &data)
    result = skiff_connect_start(address, &options, &endpoint.link)
    if result < 0:
        endpoint.link = NULL
        return connect_error(result)
    flush_at_exit()
    return 0


cdef int finish_connecting(Endpoint* endpoint, int result) noexcept nogil:
    """Acts on the outcome of an attempt. After a failure the endpoint may try again."""
    if skiff_state(endpoint.link) & SKIFF_CONNECTED:  # even if the peer has already left
        result = watch_link(endpoint) if endpoint.watcher == NULL else 0
    if result == 0:
        set_connected(endpoint)
        endpoint.state = CONNECTED
        return endpoint.port.number
    skiff_unwatch(endpoint.watcher)
    skiff_close(endpoint.link)
    endpoint.watcher = NULL
    endpoint.link = NULL
    endpoint.state = BOUND
    readiness_set(&endpoint.readiness, 0)
    return connect_error(result)


cdef int wait_for_connection(Endpoint* endpoint) noexcept nogil:
    endpoint.state = CONNECTING
    pthread_mutex_unlock(&endpoint.lock)
    cdef int result = skiff_connect_wait(endpoint.link, SKIFF_FOREVER)
    while should_restart(result):
        result = skiff_connect_wait(endpoint.link, SKIFF_FOREVER)
    pthread_mutex_lock(&endpoint.lock)
    if endpoint.state == CLOSED:
        return -EINTR
    if result != -EINTR:
        return finish_connecting(endpoint, result)
    # The attempt goes on, since the listener may be accepting it at this moment.
    endpoint.state, endpoint.interrupted = BOUND, True
    return -EINTR


cdef int connect_locked(Endpoint* endpoint, int epd, const Request* req) noexcept nogil:
    cdef char address[ADDRESS_CAPACITY]
    if endpoint.settings == NULL and load_settings(&endpoint.settings) < 0:  # an accepted one
        endpoint.settings = NULL
    elif node_address(endpoint.settings, req.remote >> 16, <uint16_t>req.remote, address) < 0:
        return -ENODEV
    if endpoint.state == CONNECT_PENDING:
        if not skiff_state(endpoint.link) & (SKIFF_CONNECTED | SKIFF_ENDED):
            return -EINPROGRESS
        return finish_connecting(endpoint, skiff_connect_wait(endpoint.link, 0))
    if endpoint.state == CLOSED:
        return -EBADF
    if endpoint.state == LISTENING:
        return -EOPNOTSUPP
    if endpoint.state == CONNECTING or endpoint.state == CONNECTED:
        return -EINVAL if atomic_get(&endpoint.disconnected) else -EISCONN
    if endpoint.target != req.remote:
        drop_interrupted_attempt(endpoint)
    cdef int result = 0 if endpoint.interrupted else start_connecting(endpoint, address)
    endpoint.interrupted, endpoint.target = False, req.remote
    if result < 0:
        return result
    if not (req.options & NO_WAIT or fcntl(epd, F_GETFL) & O_NONBLOCK):
        return wait_for_connection(endpoint)
    result = watch_link(endpoint)
    if result < 0:
        return finish_connecting(endpoint, result)
    endpoint.state = CONNECT_PENDING
    return -EINPROGRESS


cdef int change_state(Endpoint* endpoint, int epd, const Request* req) noexcept nogil:
    cdef int result
    pthread_mutex_lock(&endpoint.lock)
    if req.opcode == BIND:
        result = bind_locked(endpoint, <uint16_t>req.local)
    elif req.opcode == LISTEN:
        result = listen_locked(endpoint, req.flags)
    else:
        result = connect_locked(endpoint, epd, req)
    pthread_mutex_unlock(&endpoint.lock)
    return result


cdef int open_accepted(skiff_endpoint* link, const PrivateData* data, uint16_t port) noexcept nogil:
    cdef Endpoint* endpoint
    cdef int epd = table_open(DIRECT, &endpoint)
    if epd < 0:
        skiff_close(link)
        return epd
    fcntl(epd, F_SETFD, 0)
    endpoint.link, endpoint.state, endpoint.port.number = link, CONNECTED, port
    endpoint.key[0], endpoint.key[1] = data.key[0] ^ 1, data.key[1]
    set_connected(endpoint)
    cdef int result = watch_link(endpoint)
    if result < 0:
        table_close(endpoint, epd)
        return result
    endpoint_release(endpoint)
    return epd


cdef int accept_next(Endpoint* endpoint, Request* req) noexcept nogil:
    cdef skiff_endpoint* link
    cdef PrivateData data
    cdef int result
    pthread_mutex_lock(&endpoint.lock)
    cdef bint listening = endpoint.state == LISTENING
    pthread_mutex_unlock(&endpoint.lock)
    if not listening:
        return -EINVAL
    while True:
        result = skiff_accept(endpoint.listener, SKIFF_FOREVER if req.flags else 0, &link)
        if result == 0:
            if read_private_data(link, &data):
                break
            skiff_close(link)  # a Skiff client, but not a SCIF one
        elif not should_restart(result):
            return -EAGAIN if result == -ETIMEDOUT else to_scif_error(result)
    result = open_accepted(link, &data, endpoint.port.number)
    req.values[0] = pack_address(ntohs(data.node), ntohs(data.port))
    req.values[1] = result
    return min(result, 0)


cdef int send_or_recv(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef void* data = <void*>req.local
    if not atomic_get(&endpoint.connected):
        return -ENOTCONN
    if not is_accessible(data, req.length, req.opcode == RECV):
        return -EFAULT
    cdef double timeout = SKIFF_FOREVER if req.flags else 0
    cdef int64_t result
    while True:
        if req.opcode == RECV:
            result = skiff_stream_recv(endpoint.link, data, req.length, timeout)
        else:
            result = skiff_stream_send(endpoint.link, data, req.length, timeout)
        if not should_restart(result):
            return 0 if result == -ETIMEDOUT else to_scif_error(result)
