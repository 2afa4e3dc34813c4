"""Bind, listen, connect and accept."""
from libc.errno cimport (
    EACCES, EAGAIN, EBADF, ECONNREFUSED, ECONNRESET, EINPROGRESS, EINTR, EINVAL, EISCONN, ENODEV,
    EOPNOTSUPP, EPROTO, ETIMEDOUT,
)
from libc.stdint cimport uint16_t
from libc.string cimport memcmp, memcpy, memset
from posix.fcntl cimport F_GETFL, F_SETFD, O_NONBLOCK, fcntl

from forwarder.scif.abi cimport SCIF_ACCEPT_SYNC, scif_portID
from forwarder.scif.calls cimport restarts, translate
from forwarder.scif.endpoint cimport (
    BOUND, CLOSED, CONNECTED, CONNECTING, LISTENING, STARTED, UNBOUND, Call, Endpoint, call_begin,
    call_end, endpoint_create, endpoint_discard, endpoint_publish, flush_at_exit,
)
from forwarder.scif.nodes cimport (
    ADDRESS_CAPACITY, node_address, own_node, port_permitted, port_reserve,
)
from forwarder.scif.readiness cimport readiness_show
from pyx.api cimport (
    SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CONNECTED, SKIFF_DEFER_ACCEPT, SKIFF_ENDED,
    SKIFF_FOREVER, SKIFF_USE_SOCKET, skiff_accept, skiff_close, skiff_connect_start,
    skiff_connect_wait, skiff_describe, skiff_endpoint, skiff_endpoint_info, skiff_listen,
    skiff_listener_close, skiff_listener_watch, skiff_options, skiff_state, skiff_unwatch,
    skiff_watch,
)
from pyx.atomic cimport atomic_get, atomic_set
from pyx.linux cimport POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock


cdef extern from "<arpa/inet.h>" nogil:
    uint16_t htons(uint16_t number)
    uint16_t ntohs(uint16_t number)

# What a connector tells the listener, in network byte order.
cdef struct Greeting:
    char tag[4]
    uint16_t node
    uint16_t port


cdef void listener_changed(void* context, unsigned state) noexcept nogil:
    readiness_show(&(<Endpoint*>context).readiness, POLLIN if state & SKIFF_CAN_RECV else 0)


cdef void link_changed(void* context, unsigned state) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>context
    cdef int events = POLLIN if state & SKIFF_CAN_RECV else 0
    if not state & SKIFF_CONNECTED:
        readiness_show(&endpoint.readiness, POLLOUT if state & SKIFF_ENDED else 0)
        return
    if not endpoint.linked:
        atomic_set(&endpoint.linked, True)
    if state & SKIFF_ENDED:
        atomic_set(&endpoint.ended, True)
        events |= POLLHUP
    elif state & SKIFF_CAN_SEND:
        events |= POLLOUT
    readiness_show(&endpoint.readiness, events)


cdef int watch_link(Endpoint* endpoint) noexcept nogil:
    return skiff_watch(endpoint.link, 0, link_changed, endpoint, &endpoint.watcher)


cdef skiff_options options_for(Endpoint* endpoint) noexcept nogil:
    cdef skiff_options options
    memset(&options, 0, sizeof(options))
    options.size = sizeof(options)
    options.settings = endpoint.settings
    return options


cdef int bind_locked(Endpoint* endpoint, uint16_t port) noexcept nogil:
    if not port_permitted(port):
        return -EACCES
    if endpoint.phase == CLOSED:
        return -EBADF
    if endpoint.phase != UNBOUND:
        return -EINVAL if endpoint.phase == BOUND else -EISCONN
    cdef int result = port_reserve(&endpoint.port, endpoint.settings, port)
    if result >= 0:
        endpoint.phase = BOUND
    return result


cdef public int scif_bind(int epd, uint16_t port) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    pthread_mutex_lock(&call.endpoint.lock)
    cdef int result = bind_locked(call.endpoint, port)
    pthread_mutex_unlock(&call.endpoint.lock)
    return call_end(&call, result)


cdef int listen_locked(Endpoint* endpoint, int backlog) noexcept nogil:
    if endpoint.phase == CLOSED:
        return -EBADF
    if endpoint.phase != BOUND:
        return -EINVAL if endpoint.phase == UNBOUND or atomic_get(&endpoint.ended) else -EISCONN
    cdef skiff_options options = options_for(endpoint)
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
    endpoint.phase = LISTENING
    return 0


cdef public int scif_listen(int epd, int backlog) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    pthread_mutex_lock(&call.endpoint.lock)
    cdef int result = listen_locked(call.endpoint, backlog)
    pthread_mutex_unlock(&call.endpoint.lock)
    return call_end(&call, result)


cdef int connect_error(int result) noexcept nogil:
    if result == -ECONNRESET or result == -EPROTO:  # no listener of ours saw it through
        return -ECONNREFUSED
    return -ENODEV if result == -ETIMEDOUT else translate(result)


cdef int start_connecting(Endpoint* endpoint, const char* address) noexcept nogil:
    cdef int result = bind_locked(endpoint, 0) if endpoint.phase == UNBOUND else 0
    if result < 0:
        return result
    cdef Greeting greeting
    memcpy(greeting.tag, b"SCIF", sizeof(greeting.tag))
    greeting.node = htons(own_node(endpoint.settings))
    greeting.port = htons(endpoint.port.number)
    cdef skiff_options options = options_for(endpoint)
    options.greeting = &greeting
    options.greeting_length = sizeof(greeting)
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
        atomic_set(&endpoint.linked, True)
        endpoint.phase = CONNECTED
        return endpoint.port.number
    if endpoint.watcher != NULL:
        skiff_unwatch(endpoint.watcher)
    skiff_close(endpoint.link)
    endpoint.watcher = NULL
    endpoint.link = NULL
    endpoint.phase = BOUND
    readiness_show(&endpoint.readiness, 0)
    return connect_error(result)


cdef int await_connection(Endpoint* endpoint) noexcept nogil:
    endpoint.phase = CONNECTING
    pthread_mutex_unlock(&endpoint.lock)
    cdef int result = skiff_connect_wait(endpoint.link, SKIFF_FOREVER)
    while restarts(result):
        result = skiff_connect_wait(endpoint.link, SKIFF_FOREVER)
    pthread_mutex_lock(&endpoint.lock)
    return -EINTR if endpoint.phase == CLOSED else finish_connecting(endpoint, result)


cdef int connect_locked(Endpoint* endpoint, const scif_portID* target) noexcept nogil:
    cdef char address[ADDRESS_CAPACITY]
    if target == NULL:
        return -EINVAL
    if (endpoint.settings != NULL
            and node_address(endpoint.settings, target.node, target.port, address) < 0):
        return -ENODEV
    if endpoint.phase == STARTED:
        if not skiff_state(endpoint.link) & (SKIFF_CONNECTED | SKIFF_ENDED):
            return -EINPROGRESS
        return finish_connecting(endpoint, skiff_connect_wait(endpoint.link, 0))
    if endpoint.phase == CLOSED:
        return -EBADF
    if endpoint.phase == LISTENING:
        return -EOPNOTSUPP
    if endpoint.phase == CONNECTING or endpoint.phase == CONNECTED:
        return -EINVAL if atomic_get(&endpoint.ended) else -EISCONN
    cdef int result = start_connecting(endpoint, address)
    if result < 0:
        return result
    if not fcntl(endpoint.readiness.shown, F_GETFL) & O_NONBLOCK:
        return await_connection(endpoint)
    result = watch_link(endpoint)
    if result < 0:
        return finish_connecting(endpoint, result)
    endpoint.phase = STARTED
    return -EINPROGRESS


cdef public int scif_connect(int epd, scif_portID* target) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    pthread_mutex_lock(&call.endpoint.lock)
    cdef int result = connect_locked(call.endpoint, target)
    pthread_mutex_unlock(&call.endpoint.lock)
    return call_end(&call, result)


cdef bint read_greeting(skiff_endpoint* link, scif_portID* peer) noexcept nogil:
    cdef skiff_endpoint_info info
    cdef Greeting greeting
    info.size = sizeof(info)
    if skiff_describe(link, &info) < 0 or info.greeting_length < sizeof(greeting):
        return False
    memcpy(&greeting, info.greeting, sizeof(greeting))
    peer[0] = scif_portID(node=ntohs(greeting.node), port=ntohs(greeting.port))
    return memcmp(greeting.tag, b"SCIF", sizeof(greeting.tag)) == 0


cdef int adopt(skiff_endpoint* link, uint16_t port) noexcept nogil:
    cdef Endpoint* endpoint
    cdef int epd = endpoint_create(&endpoint)
    if epd < 0:
        skiff_close(link)
        return epd
    fcntl(epd, F_SETFD, 0)
    endpoint.link = link
    endpoint.linked = True
    endpoint.phase = CONNECTED
    endpoint.port.number = port
    cdef int result = watch_link(endpoint)
    if result < 0:
        endpoint_discard(endpoint, epd)
        return result
    return endpoint_publish(endpoint, epd)


cdef int accept_next(Endpoint* endpoint, scif_portID* peer, int* accepted,
                     int flags) noexcept nogil:
    cdef skiff_endpoint* link
    cdef int result
    pthread_mutex_lock(&endpoint.lock)
    cdef bint listening = endpoint.phase == LISTENING
    pthread_mutex_unlock(&endpoint.lock)
    if peer == NULL or accepted == NULL or flags & ~SCIF_ACCEPT_SYNC or not listening:
        return -EINVAL
    while True:
        result = skiff_accept(endpoint.listener, SKIFF_FOREVER if flags else 0, &link)
        if result == 0:
            if read_greeting(link, peer):
                break
            skiff_close(link)  # a Skiff client, but not a SCIF one
        elif not restarts(result):
            return -EAGAIN if result == -ETIMEDOUT else translate(result)
    result = adopt(link, endpoint.port.number)
    if result < 0:
        return result
    accepted[0] = result
    return 0


cdef public int scif_accept(int epd, scif_portID* peer, int* accepted, int flags) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    return call_end(&call, accept_next(call.endpoint, peer, accepted, flags))
