"""Shows on the epd the poll events that the gateway reports for its endpoint."""
from forwarder.engine cimport write_only_window_spec
from forwarder.scif.base.readiness cimport readiness_set
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.core.endpoint cimport event_window_release
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FIXED_OFFSET, skiff_register, skiff_watch, skiff_window_spec,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wake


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
