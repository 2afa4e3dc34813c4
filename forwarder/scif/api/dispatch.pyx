"""Finds a call's endpoint, and passes the call on by the endpoint's route."""
from libc.errno cimport EINTR

from forwarder.scif.base.readiness cimport readiness_clear_stale, readiness_set
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave
from forwarder.scif.core.endpoint cimport (
    BOUND, CLOSED, GATEWAY, LISTENING, PROXIED, UNBOUND, endpoint_release, message_lock,
)
from forwarder.scif.core.table cimport table_find, table_flush_again, table_wait_for_fork
from forwarder.scif.direct.dispatch cimport direct_call, direct_close
from forwarder.scif.remote.gateway_client cimport gateway_call, gateway_close
from forwarder.scif.remote.proxy_client cimport proxy_call, proxy_close
from forwarder.scif.request cimport DRAIN, LOCKED, POLL, READ, RECV, SEND, SIGNAL, VADDR, request_of
from pyx.includes.api cimport skiff_unwatch
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport (
    POLLERR, POLLHUP, POLLIN, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_trylock,
    pthread_mutex_unlock,
)


cdef int endpoint_events(Endpoint* endpoint, int wanted) noexcept nogil:
    """The events that Intel's driver would report."""
    cdef int state = atomic_get(&endpoint.state)
    cdef int events = atomic_get(&endpoint.readiness.events) & (wanted | POLLHUP)
    if state == UNBOUND or state == BOUND or (state == LISTENING and not wanted & POLLIN):
        return (events & POLLHUP) or POLLERR
    return events


cdef int64_t dispatch(Endpoint* endpoint, int epd, Request* req) noexcept nogil:
    if endpoint.route == PROXIED:
        return proxy_call(endpoint, epd, req)
    if req.opcode == POLL:
        return endpoint_events(endpoint, req.flags)
    if endpoint.route == GATEWAY:
        return gateway_call(endpoint, epd, req)
    return direct_call(endpoint, epd, req)


cdef int64_t endpoint_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil:
    if req.opcode not in (SEND, RECV) or req.options & LOCKED:
        return dispatch(endpoint, epd, req)
    cdef pthread_mutex_t* lock = message_lock(endpoint, req)
    if (pthread_mutex_lock(lock) if req.flags else pthread_mutex_trylock(lock)) != 0:
        return 0
    cdef int64_t result = -EINTR
    if atomic_get(&endpoint.state) != CLOSED:
        result = dispatch(endpoint, epd, req)
    pthread_mutex_unlock(lock)
    return result


cdef void endpoint_close(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_lock(&endpoint.lock)
    endpoint.state = CLOSED  # from here on no other thread changes what the lock covers
    pthread_mutex_unlock(&endpoint.lock)
    if endpoint.route == PROXIED:
        proxy_close(endpoint)
        return
    skiff_unwatch(endpoint.watcher)
    if endpoint.route == GATEWAY:
        gateway_close(endpoint)
    else:
        direct_close(endpoint)
    readiness_set(&endpoint.readiness, POLLHUP)


cdef void endpoint_drain(Endpoint* endpoint) noexcept nogil:
    cdef Request req = request_of(DRAIN, 0)
    if endpoint.route != PROXIED:
        dispatch(endpoint, -1, &req)


cdef int64_t epd_call(int epd, Request* req) noexcept nogil:
    cdef Endpoint* endpoint
    cdef bint trust_epd = READ <= req.opcode <= SIGNAL and not req.options & VADDR
    cdef int64_t result = table_find(epd, not trust_epd, &endpoint)
    if result < 0:
        return result
    result = endpoint_call(endpoint, epd, req)
    if endpoint.route == GATEWAY:  # the engine flushes the others
        table_flush_again()
    readiness_clear_stale(&endpoint.readiness, epd)
    endpoint_release(endpoint)
    table_wait_for_fork()
    return result


cdef int64_t api_call(int epd, Request* req) noexcept nogil:
    cdef Caller caller = call_enter()
    return call_leave(epd_call(epd, req), caller)


cdef int api_return(int epd, int result) noexcept nogil:
    cdef Caller caller = call_enter()
    cdef Endpoint* endpoint
    cdef int found = table_find(epd, True, &endpoint)
    if found == 0:
        endpoint_release(endpoint)
    return call_leave(found or result, caller)
