"""Finds a call's endpoint, and passes the call on by the endpoint's route."""
from libc.errno cimport EINTR
from libc.stdint cimport int64_t

from forwarder.scif.base.readiness cimport readiness_settle, readiness_show
from forwarder.scif.base.syscall cimport Caller, commence, conclude
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, FORWARDED, LISTENING, RELAYED, UNBOUND, endpoint_release, turn_for,
)
from forwarder.scif.core.table cimport table_await_fork, table_find, table_flush_again
from forwarder.scif.direct.dispatch cimport direct_carry_out, direct_end
from forwarder.scif.remote.gateway_client cimport forwarded_carry_out, forwarded_end
from forwarder.scif.remote.proxy_client cimport relayed_carry_out, relayed_end
from forwarder.scif.request cimport DRAIN, IN_TURN, PLAIN, POLL, READ, RECV, SEND, SIGNAL, order_of
from pyx.includes.api cimport skiff_unwatch
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport (
    POLLERR, POLLHUP, POLLIN, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_trylock,
    pthread_mutex_unlock,
)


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


cdef void endpoint_drain(Endpoint* endpoint) noexcept nogil:
    cdef Order order = order_of(DRAIN, 0)
    if endpoint.way != RELAYED:
        dispatch(endpoint, -1, &order)


cdef int64_t carry_out(int epd, Order* order) noexcept nogil:
    cdef Endpoint* endpoint
    cdef bint hurried = READ <= order.verb <= SIGNAL and not order.traits & PLAIN
    cdef int64_t result = table_find(epd, not hurried, &endpoint)
    if result < 0:
        return result
    result = endpoint_carry_out(endpoint, epd, order)
    if endpoint.way == FORWARDED:  # the engine sees to the others
        table_flush_again()
    readiness_settle(&endpoint.readiness, epd)
    endpoint_release(endpoint)
    table_await_fork()
    return result


cdef int64_t perform(int epd, Order* order) noexcept nogil:
    cdef Caller caller = commence()
    return conclude(carry_out(epd, order), caller)


cdef int answer(int epd, int result) noexcept nogil:
    cdef Caller caller = commence()
    cdef Endpoint* endpoint
    cdef int found = table_find(epd, True, &endpoint)
    if found == 0:
        endpoint_release(endpoint)
    return conclude(found or result, caller)
