"""A gateway client's windows, and the exchanges of their changes at calls and on a timer."""
from libc.errno cimport ENOMEM
from libc.string cimport memset

from forwarder.engine cimport write_only_window_spec
from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.base.checks cimport check_register
from forwarder.scif.base.readiness cimport readiness_set
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.common.shadow cimport (
    Shadow, changes_recv, changes_scan, changes_send, shadow_free, shadow_new, shadow_remove,
)
from forwarder.scif.common.stream cimport read_response, stream_write
from forwarder.scif.core.endpoint cimport check_connected, endpoint_release, event_window_release
from forwarder.scif.memory.pages cimport Pages, pages_pin, pages_unpin
from forwarder.scif.remote.rpc cimport rpc_call
from forwarder.scif.request cimport EXCHANGE, PULL, PUSH, request_of
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FIXED_OFFSET, skiff_register, skiff_watch, skiff_window_spec,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport (
    POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock,
    pthread_rwlock_t, pthread_rwlock_unlock, pthread_rwlock_wrlock,
)
from pyx.includes.threads cimport futex_wait, futex_wake, now, thread_spawn


cdef enum:
    BYTES_PER_INTERVAL = 256 << 10  # comparing them takes about 5% of the default interval
    BUSY_TICKS = 100
    IDLE_INTERVALS = 20

cdef pthread_rwlock_t lock
cdef GatewayClient* clients


cdef bint exchange(GatewayClient* client) noexcept nogil:
    cdef Request req = request_of(EXCHANGE, 0)
    req.options = PUSH | PULL
    stream_write(&client.stream, &req, sizeof(req))
    cdef bint pushed = changes_send(&client.stream, client.shadows, 0)
    read_response(&client.stream, &req)
    return changes_recv(&client.stream, client.shadows, SCIF_PROT_WRITE) or pushed


cdef double timer_period(const GatewayClient* client) noexcept nogil:
    cdef uint64_t minimum = IDLE_INTERVALS if client.idle_ticks == BUSY_TICKS else 1
    return client.interval * max(client.shadow_bytes // BYTES_PER_INTERVAL, minimum)


cdef void* timer_main(void* argument) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>argument
    cdef GatewayClient* client = endpoint.gateway
    cdef double last = now(), due
    cdef int wakeups
    cdef bint hung_up
    pthread_mutex_lock(&client.rpc_lock)
    while client.shadows != NULL and not client.stream.broken:
        due, wakeups = last + timer_period(client), atomic_get(&client.wakeups)
        hung_up = atomic_get(&client.event_window.events) & POLLHUP and not client.drained
        if now() < due and not hung_up:
            pthread_mutex_unlock(&client.rpc_lock)
            futex_wait(&client.wakeups, wakeups, due)
            pthread_mutex_lock(&client.rpc_lock)
            continue
        client.idle_ticks = 0 if exchange(client) else min(client.idle_ticks + 1, BUSY_TICKS)
        last = now()
        if hung_up:
            atomic_set(&client.drained, True)
            gateway_events_update(endpoint, 0)
    client.timer_running = False
    pthread_mutex_unlock(&client.rpc_lock)
    endpoint_release(endpoint)
    return NULL


cdef void shadows_note_activity(GatewayClient* client) noexcept nogil:
    if client.idle_ticks == BUSY_TICKS:
        wake_timer(client)
    client.idle_ticks = 0


cdef int start_timer(Endpoint* endpoint, GatewayClient* client) noexcept nogil:
    if not client.timer_running:
        atomic_add(&endpoint.references, 1)
        client.timer_running = thread_spawn("scif-shadow", timer_main, endpoint) == 0
        atomic_add(&endpoint.references, 0 if client.timer_running else -1)
    return 0 if client.timer_running else -ENOMEM


cdef void discard(Shadow* shadow) noexcept nogil:
    pages_unpin(<Pages*>shadow.pages)
    shadow_free(shadow)


cdef int64_t shadows_register(Endpoint* endpoint, GatewayClient* client,
                              Request* req) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int64_t result = (check_register(req) or check_connected(endpoint)
                           or start_timer(endpoint, client) or pages_pin(req, &pages))
    if result < 0:
        return result
    cdef Shadow* shadow = shadow_new(pages.memory, req.length, req.op)
    if shadow == NULL:
        pages_unpin(pages)
        return -ENOMEM
    shadow.pages = pages
    req.options, req.local = PUSH, 0
    result = rpc_call(&client.stream, req, shadow)
    if result < 0:
        discard(shadow)
        return result
    shadow.offset, shadow.next, client.shadows = result, client.shadows, shadow
    client.shadow_bytes += shadow.length
    return result


cdef void shadows_drop(GatewayClient* client, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Shadow* shadow = shadow_remove(&client.shadows, offset, length)
    while shadow != NULL:
        client.shadow_bytes -= shadow.length
        discard(shadow)
        shadow = shadow_remove(&client.shadows, offset, length)
    wake_timer(client)


# The list of all clients. A message on one endpoint may announce data in another's window.

cdef void gateway_list_add(GatewayClient* client) noexcept nogil:
    global clients
    pthread_rwlock_wrlock(&lock)
    client.next, clients = clients, client
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_remove(GatewayClient* client) noexcept nogil:
    cdef GatewayClient** entry = &clients
    pthread_rwlock_wrlock(&lock)
    while entry[0] != client:
        entry = &entry[0].next
    entry[0] = client.next
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_exchange(const GatewayClient* skip, int direction) noexcept nogil:
    cdef Request req = request_of(EXCHANGE, 0)
    req.options = direction
    pthread_rwlock_rdlock(&lock)
    cdef GatewayClient* client = clients
    while client != NULL:
        if client != skip and atomic_get(&client.shadow_bytes):
            pthread_mutex_lock(&client.rpc_lock)
            if direction == PULL or changes_scan(client.shadows, 0):
                rpc_call(&client.stream, &req, client.shadows)
            pthread_mutex_unlock(&client.rpc_lock)
        client = client.next
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_after_fork() noexcept nogil:
    global clients
    clients = NULL
    memset(&lock, 0, sizeof(lock))


# The event window. The epd shows the poll events that the gateway writes into it.

cdef void wake_timer(GatewayClient* client) noexcept nogil:
    atomic_add(&client.wakeups, 1)
    futex_wake(&client.wakeups)


cdef void gateway_events_update(void* context, unsigned state) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>context
    cdef GatewayClient* client = endpoint.gateway
    pthread_mutex_lock(&client.event_lock)
    cdef int events = atomic_get(&client.event_window.events) & (POLLIN | POLLOUT | POLLHUP)
    client.lost |= state & SKIFF_ENDED != 0
    if client.lost:
        events = POLLHUP
    elif (events & POLLHUP and atomic_get(&client.shadow_bytes)
          and not atomic_get(&client.drained)):
        events &= ~POLLHUP  # until the card's last writes are here
        wake_timer(client)
    if events & POLLHUP:
        atomic_set(&endpoint.disconnected, True)
    readiness_set(&endpoint.readiness, events)
    pthread_mutex_unlock(&client.event_lock)


cdef int gateway_events_start(Endpoint* endpoint, GatewayClient* client) noexcept nogil:
    cdef skiff_window_spec spec = write_only_window_spec(&client.event_window.events, 1)
    spec.flags = SKIFF_FIXED_OFFSET
    spec.release, spec.context = event_window_release, client.event_window
    client.event_window.references += 1
    cdef int result = skiff_register(endpoint.link, &spec, &client.event_handle)
    client.event_window.references -= 1 if result < 0 else 0
    return to_scif_error(result or skiff_watch(endpoint.link, 0, gateway_events_update, endpoint,
                                               &endpoint.watcher))
