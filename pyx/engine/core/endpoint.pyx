"""An endpoint's state and error."""
from libc.errno cimport EBADF, ENOMEM, ENOTCONN, EPROTO
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport current_generation
from pyx.base.settings.store cimport setting_number, settings_resolve
from pyx.base.system cimport live
from pyx.engine.core.op cimport op_release
from pyx.engine.core.types cimport ENDPOINT_ENDED, ENDPOINT_OPEN, queue_pop
from pyx.engine.core.waitqueue cimport waitq_watch
from pyx.engine.core.wire cimport FRAGMENT_CHARGE
from pyx.includes.api cimport (
    SKIFF_CAN_POLL, SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CONNECTED, SKIFF_ENDED,
    skiff_settings_free,
)
from pyx.includes.atomic cimport atomic_publish, atomic_set
from pyx.includes.debug cimport check
from pyx.includes.linux cimport ECANCELED


cdef int endpoint_init(Endpoint* ep, const skiff_settings* settings) noexcept nogil:
    if settings_resolve(settings, &ep.settings) < 0:
        return -ENOMEM
    ep.references, ep.generation = 2, current_generation()
    ep.ops.queue_depth = <int>setting_number(settings, "queue_depth")
    ep.max_peer_bytes = <int64_t>setting_number(settings, "peer_memory")
    atomic_add(&live().endpoints, 1)
    return 0


cdef void endpoint_clear(Endpoint* ep) noexcept nogil:
    while ep.ops.completions.head != NULL:
        op_release(queue_pop(&ep.ops.completions))
    skiff_settings_free(ep.settings)
    atomic_add(&live().endpoints, -1)


cdef void endpoint_advance(Endpoint* ep, EndpointState state) noexcept nogil:
    check_locked(ep)
    check(<int>state == ep.state + 1 or (state == ENDPOINT_ENDED and not ep.connected))
    ep.connected |= state == ENDPOINT_OPEN
    ep.changed |= state <= ENDPOINT_ENDED
    atomic_set(&ep.state, state)


cdef void endpoint_set_error(Endpoint* ep, int code) noexcept nogil:
    """Moves it to ENDPOINT_ENDED, with this thread's last error as the reason. A later call changes
    only the code."""
    check_locked(ep)
    if not ep.error:
        snprintf(ep.reason, sizeof(ep.reason), "%s", last_error())
        endpoint_advance(ep, ENDPOINT_ENDED)
    atomic_publish(&ep.error, code)


cdef void endpoint_watch(Endpoint* ep, Watcher* watcher) noexcept nogil:
    check_locked(ep)
    ep.waitq.state = endpoint_state(ep)
    waitq_watch(&ep.waitq, watcher)


cdef unsigned endpoint_state(const Endpoint* ep) noexcept nogil:
    cdef bint can_send = ep.mailbox.credit > FRAGMENT_CHARGE and ep.mailbox.sends.head == NULL
    return ((SKIFF_CONNECTED if ep.connected else 0)
            | (SKIFF_CAN_RECV if mailbox_can_recv(ep) else 0)
            | (SKIFF_CAN_SEND if can_send and not ep.error else 0)
            | (SKIFF_CAN_POLL if ep.ops.completions.head != NULL else 0)
            | (SKIFF_ENDED if ep.error else 0))


cdef int endpoint_error(const Endpoint* ep) noexcept nogil:
    if ep.error == EBADF:
        return fail(EBADF, "the endpoint is closed")
    if ep.error:
        return fail(ep.error, "%s", ep.reason)
    return 0 if ep.connected else fail(ENOTCONN, "the endpoint is still connecting")


cdef int protocol_error(const char* what) noexcept nogil:
    return fail(EPROTO, "the peer broke the protocol with %s", what)


cdef int fail_cancelled() noexcept nogil:
    return fail(ECANCELED, "the transfer was cancelled")
