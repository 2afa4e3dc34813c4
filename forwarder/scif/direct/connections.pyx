"""Bind, listen, connect and accept."""
from libc.errno cimport (
    EACCES, EAGAIN, EBADF, ECONNREFUSED, ECONNRESET, EINPROGRESS, EINTR, EINVAL, EISCONN, ENODEV,
    EOPNOTSUPP, EPROTO, ETIMEDOUT,
)
from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcmp, memcpy, memset, strcmp
from posix.fcntl cimport F_GETFL, F_SETFD, O_NONBLOCK, fcntl

from forwarder.scif.base.agent cimport fill_randomly, keeper_id
from forwarder.scif.base.nodes cimport ADDRESS_CAPACITY, load_settings, node_address, own_node
from forwarder.scif.base.ports cimport port_permitted, port_reserve
from forwarder.scif.base.readiness cimport readiness_show
from forwarder.scif.base.syscall cimport restarts, translate
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, CONNECTED, CONNECTING, DIRECT, LISTENING, STARTED, UNBOUND, endpoint_release,
)
from forwarder.scif.core.table cimport flush_at_exit, table_close, table_open
from forwarder.scif.request cimport BIND, HASTY, LISTEN, pack_address
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CONNECTED, SKIFF_DEFER_ACCEPT, SKIFF_ENDED, SKIFF_FOREVER,
    SKIFF_USE_SOCKET, SKIFF_WATCH_LENIENT, skiff_accept, skiff_close, skiff_connect_start,
    skiff_connect_wait, skiff_describe, skiff_endpoint, skiff_endpoint_info, skiff_listen,
    skiff_listener_close, skiff_listener_watch, skiff_options, skiff_state, skiff_unwatch,
    skiff_watch,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock


cdef extern from "<arpa/inet.h>" nogil:
    uint16_t htons(uint16_t number)
    uint16_t ntohs(uint16_t number)

# What each side tells the other. The node and the port are the connector's, in network byte order.
cdef struct Greeting:
    char tag[4]
    uint16_t node
    uint16_t port
    uint64_t keeper
    uint64_t key[2]  # the connector's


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


cdef void note_link(Endpoint* endpoint) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    endpoint.instant = (skiff_describe(endpoint.link, &info) == 0
                        and strcmp(info.transport, "shm") == 0)
    atomic_set(&endpoint.linked, True)


cdef int watch_link(Endpoint* endpoint) noexcept nogil:
    return skiff_watch(endpoint.link, SKIFF_WATCH_LENIENT, link_changed, endpoint,
                       &endpoint.watcher)


cdef skiff_options options_for(Endpoint* endpoint, Greeting* greeting) noexcept nogil:
    cdef skiff_options options
    memcpy(greeting.tag, b"SCIF", sizeof(greeting.tag))
    greeting.node, greeting.port = htons(own_node(endpoint.settings)), htons(endpoint.port.number)
    greeting.keeper = keeper_id()
    memcpy(greeting.key, endpoint.key, sizeof(greeting.key))
    memset(&options, 0, sizeof(options))
    options.size = sizeof(options)
    options.settings = endpoint.settings
    options.greeting, options.greeting_length = greeting, sizeof(Greeting)
    return options


cdef bint read_greeting(skiff_endpoint* link, Greeting* greeting) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    memset(greeting, 0, sizeof(Greeting))
    if skiff_describe(link, &info) == 0:
        memcpy(greeting, info.greeting, min(info.greeting_length, sizeof(Greeting)))
    return memcmp(greeting.tag, b"SCIF", sizeof(greeting.tag)) == 0


cdef uint64_t keeper_of_peer(Endpoint* endpoint) noexcept nogil:
    cdef Greeting greeting
    return greeting.keeper if read_greeting(endpoint.link, &greeting) else 0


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


cdef void drop_interrupted_attempt(Endpoint* endpoint) noexcept nogil:
    if endpoint.interrupted:
        skiff_close(endpoint.link)
        endpoint.link, endpoint.interrupted = NULL, False


cdef int listen_locked(Endpoint* endpoint, int backlog) noexcept nogil:
    if endpoint.phase == CLOSED:
        return -EBADF
    drop_interrupted_attempt(endpoint)
    if endpoint.phase != BOUND:
        return -EINVAL if endpoint.phase == UNBOUND or atomic_get(&endpoint.ended) else -EISCONN
    cdef Greeting greeting
    cdef skiff_options options = options_for(endpoint, &greeting)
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


cdef int connect_error(int result) noexcept nogil:
    if result == -ECONNRESET or result == -EPROTO:  # no listener of ours saw it through
        return -ECONNREFUSED
    return -ENODEV if result == -ETIMEDOUT else translate(result)


cdef int start_connecting(Endpoint* endpoint, const char* address) noexcept nogil:
    cdef int result = bind_locked(endpoint, 0) if endpoint.phase == UNBOUND else 0
    if result < 0:
        return result
    cdef Greeting greeting
    fill_randomly(endpoint.key, sizeof(endpoint.key))  # whoever refused the last attempt knows it
    cdef skiff_options options = options_for(endpoint, &greeting)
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
        note_link(endpoint)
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
    if endpoint.phase == CLOSED:
        return -EINTR
    if result != -EINTR:
        return finish_connecting(endpoint, result)
    # The attempt goes on, since the listener may be accepting it at this moment.
    endpoint.phase, endpoint.interrupted = BOUND, True
    return -EINTR


cdef int connect_locked(Endpoint* endpoint, int epd, const Order* order) noexcept nogil:
    cdef char address[ADDRESS_CAPACITY]
    if endpoint.settings == NULL and load_settings(&endpoint.settings) < 0:  # an accepted one
        endpoint.settings = NULL
    elif node_address(endpoint.settings, order.remote >> 16, <uint16_t>order.remote, address) < 0:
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
    if endpoint.target != order.remote:
        drop_interrupted_attempt(endpoint)
    cdef int result = 0 if endpoint.interrupted else start_connecting(endpoint, address)
    endpoint.interrupted, endpoint.target = False, order.remote
    if result < 0:
        return result
    if not (order.traits & HASTY or fcntl(epd, F_GETFL) & O_NONBLOCK):
        return await_connection(endpoint)
    result = watch_link(endpoint)
    if result < 0:
        return finish_connecting(endpoint, result)
    endpoint.phase = STARTED
    return -EINPROGRESS


cdef int change_phase(Endpoint* endpoint, int epd, const Order* order) noexcept nogil:
    cdef int result
    pthread_mutex_lock(&endpoint.lock)
    if order.verb == BIND:
        result = bind_locked(endpoint, <uint16_t>order.local)
    elif order.verb == LISTEN:
        result = listen_locked(endpoint, order.flags)
    else:
        result = connect_locked(endpoint, epd, order)
    pthread_mutex_unlock(&endpoint.lock)
    return result


cdef int adopt(skiff_endpoint* link, const Greeting* greeting, uint16_t port) noexcept nogil:
    cdef Endpoint* endpoint
    cdef int epd = table_open(DIRECT, &endpoint)
    if epd < 0:
        skiff_close(link)
        return epd
    fcntl(epd, F_SETFD, 0)
    endpoint.link, endpoint.phase, endpoint.port.number = link, CONNECTED, port
    endpoint.key[0], endpoint.key[1] = greeting.key[0] ^ 1, greeting.key[1]
    note_link(endpoint)
    cdef int result = watch_link(endpoint)
    if result < 0:
        table_close(endpoint, epd)
        return result
    endpoint_release(endpoint)
    return epd


cdef int accept_next(Endpoint* endpoint, Order* order) noexcept nogil:
    cdef skiff_endpoint* link
    cdef Greeting greeting
    cdef int result
    pthread_mutex_lock(&endpoint.lock)
    cdef bint listening = endpoint.phase == LISTENING
    pthread_mutex_unlock(&endpoint.lock)
    if not listening:
        return -EINVAL
    while True:
        result = skiff_accept(endpoint.listener, SKIFF_FOREVER if order.flags else 0, &link)
        if result == 0:
            if read_greeting(link, &greeting):
                break
            skiff_close(link)  # a Skiff client, but not a SCIF one
        elif not restarts(result):
            return -EAGAIN if result == -ETIMEDOUT else translate(result)
    result = adopt(link, &greeting, endpoint.port.number)
    order.values[0] = pack_address(ntohs(greeting.node), ntohs(greeting.port))
    order.values[1] = result
    return min(result, 0)
