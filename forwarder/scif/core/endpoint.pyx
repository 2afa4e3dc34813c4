"""The life of an endpoint, whichever way its calls go."""
from libc.errno cimport ECONNRESET, EINTR, ENOTCONN
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from posix.unistd cimport close

from forwarder.scif.core.calls cimport translate
from forwarder.scif.core.readiness cimport readiness_show
from forwarder.scif.direct.dispatch cimport direct_carry_out, direct_end
from forwarder.scif.direct.fences cimport marks_clear
from forwarder.scif.direct.staging cimport staging_free
from forwarder.scif.direct.windows cimport windows_init
from forwarder.scif.order cimport IN_TURN, POLL, RECV
from forwarder.scif.remote.forwarding cimport forwarded_carry_out, forwarded_end, forwarding_free
from forwarder.scif.remote.relay cimport relayed_carry_out, relayed_end
from pyx.includes.api cimport (
    skiff_close, skiff_fence, skiff_listener_close, skiff_settings_free, skiff_unwatch,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport (
    POLLERR, POLLHUP, POLLIN, pthread_mutex_lock, pthread_mutex_trylock, pthread_mutex_unlock,
)


cdef Endpoint* endpoint_new(Way way) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>calloc(1, sizeof(Endpoint))
    if endpoint != NULL:
        endpoint.references, endpoint.way = 1, way
        endpoint.port.socket = endpoint.port.claim = endpoint.readiness.control = -1
        windows_init(endpoint)
    return endpoint


cdef void endpoint_release(Endpoint* endpoint) noexcept nogil:
    if atomic_add(&endpoint.references, -1) > 0:
        return
    marks_clear(endpoint)
    if endpoint.link != NULL:
        skiff_close(endpoint.link)
    staging_free(endpoint)
    if endpoint.listener != NULL:
        skiff_listener_close(endpoint.listener)
    if endpoint.forwarding != NULL:
        forwarding_free(endpoint)
    if endpoint.readiness.control >= 0:
        close(endpoint.readiness.control)
    if endpoint.settings != NULL:
        skiff_settings_free(endpoint.settings)
    free(endpoint)


cdef int check_connected(Endpoint* endpoint) noexcept nogil:
    if not atomic_get(&endpoint.linked):
        return -ENOTCONN
    if atomic_get(&endpoint.ended):  # any call on the link now fails at once with the reason
        return translate(skiff_fence(endpoint.link)) or -ECONNRESET
    return 0


cdef int endpoint_events(Endpoint* endpoint, int asked) noexcept nogil:
    """What the driver's poll would say."""
    cdef int phase = atomic_get(&endpoint.phase)
    cdef int events = atomic_get(&endpoint.readiness.events) & (asked | POLLHUP)
    if phase == UNBOUND or phase == BOUND or (phase == LISTENING and not asked & POLLIN):
        return (events & POLLHUP) or POLLERR
    return events


cdef int64_t dispatch(Endpoint* endpoint, int epd, Order* order) noexcept nogil:
    if endpoint.way == RELAYED:
        return relayed_carry_out(endpoint, epd, order)
    if order.verb == POLL:
        return endpoint_events(endpoint, order.flags)
    if endpoint.way == FORWARDED:
        return forwarded_carry_out(endpoint, epd, order)
    return direct_carry_out(endpoint, epd, order)


cdef int64_t endpoint_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil:
    if order.verb not in (SEND, RECV) or order.traits & IN_TURN:
        return dispatch(endpoint, epd, order)
    cdef pthread_mutex_t* turn = turn_for(endpoint, order)
    if (pthread_mutex_lock(turn) if order.flags else pthread_mutex_trylock(turn)) != 0:
        return 0
    cdef int64_t result = -EINTR
    if atomic_get(&endpoint.phase) != CLOSED:
        result = dispatch(endpoint, epd, order)
    pthread_mutex_unlock(turn)
    return result


cdef void endpoint_end(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_lock(&endpoint.lock)
    endpoint.phase = CLOSED  # from here on no other thread changes what the lock covers
    pthread_mutex_unlock(&endpoint.lock)
    if endpoint.way == RELAYED:
        relayed_end(endpoint)
        return
    if endpoint.watcher != NULL:
        skiff_unwatch(endpoint.watcher)
    if endpoint.way == FORWARDED:
        forwarded_end(endpoint)
    else:
        direct_end(endpoint)
    readiness_show(&endpoint.readiness, POLLHUP)
