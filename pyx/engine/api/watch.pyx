"""skiff.h's calls for event loops: an endpoint's state, its descriptor, and watchers."""
from libc.errno cimport EINVAL
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from pyx.base.errors cimport fail, fail_memory, fail_system
from pyx.base.fork cimport current_generation, descriptor_close, descriptor_track
from pyx.engine.api.notifications cimport listener_drain_rx
from pyx.engine.core.endpoint cimport endpoint_state, endpoint_watch
from pyx.engine.core.locks cimport check_locked, endpoint_enter, endpoint_unlock
from pyx.engine.core.references cimport (
    endpoint_drop, endpoint_hold, listener_check, listener_drop, listener_hold,
)
from pyx.engine.core.types cimport Listener, Watcher
from pyx.engine.core.waitqueue cimport waitq_unwatch, waitq_watch
from pyx.engine.progress.progress cimport drain_and_release, release_progress
from pyx.includes.api cimport (
    SKIFF_CAN_POLL, SKIFF_CAN_RECV, SKIFF_ENDED, SKIFF_WATCH_LENIENT, SKIFF_WATCH_WAITING,
    skiff_callback, skiff_endpoint, skiff_listener, skiff_watcher,
)
from pyx.includes.linux cimport EFD_CLOEXEC, EFD_NONBLOCK, eventfd, eventfd_read, eventfd_write


cdef public unsigned skiff_state(skiff_endpoint* endpoint) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if endpoint_enter(ep) < 0:
        return SKIFF_ENDED
    drain_and_release(ep)
    cdef unsigned state = endpoint_state(ep)
    endpoint_unlock(ep)
    return state


cdef void watch_endpoint(Endpoint* ep, Watcher* watcher) noexcept nogil:
    check_locked(ep)
    ep.watch.waiting_watchers += watcher.flags & SKIFF_WATCH_WAITING
    ep.watch.strict_watchers += not watcher.flags & SKIFF_WATCH_LENIENT
    endpoint_watch(ep, watcher)
    release_progress(ep)


cdef void update_descriptor(void* context, unsigned state) noexcept nogil:
    """Keeps the eventfd readable for as long as there is something to receive or poll, or the
    endpoint has ended."""
    cdef Endpoint* ep = <Endpoint*>context
    cdef bint raised = state & (SKIFF_CAN_RECV | SKIFF_CAN_POLL | SKIFF_ENDED) != 0
    cdef uint64_t count
    if raised and not ep.watch.descriptor_raised:
        eventfd_write(ep.watch.descriptor, 1)
    elif ep.watch.descriptor_raised and not raised:
        eventfd_read(ep.watch.descriptor, &count)
    ep.watch.descriptor_raised = raised


cdef public int skiff_descriptor(skiff_endpoint* endpoint) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if ep.watch.descriptor_watcher.callback == NULL:
        ep.watch.descriptor = descriptor_track(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
        if ep.watch.descriptor < 0:
            result = fail_system("cannot make the endpoint's descriptor")
        else:
            ep.watch.descriptor_watcher = Watcher(NULL, update_descriptor, ep, 0, NULL, NULL)
            watch_endpoint(ep, &ep.watch.descriptor_watcher)
    result = result or ep.watch.descriptor
    endpoint_unlock(ep)
    return result


cdef int watcher_new(skiff_callback callback, void* context, unsigned flags,
                     Watcher** out) noexcept nogil:
    if callback == NULL or out == NULL or flags & ~(SKIFF_WATCH_WAITING | SKIFF_WATCH_LENIENT):
        return fail(EINVAL, "watching needs a callback, known flags and a place for the watcher")
    out[0] = <Watcher*>malloc(sizeof(Watcher))
    if out[0] == NULL:
        return fail_memory()
    out[0][0] = Watcher(NULL, callback, context, flags, NULL, NULL)
    return 0


cdef public int skiff_watch(skiff_endpoint* endpoint, unsigned flags, skiff_callback callback,
                            void* context, skiff_watcher** handle) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Watcher** out = <Watcher**>handle
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    result = watcher_new(callback, context, flags, out)
    if result == 0:
        out[0].endpoint = endpoint_hold(ep)
        watch_endpoint(ep, out[0])
    endpoint_unlock(ep)
    return result


cdef public int skiff_listener_watch(skiff_listener* watched, skiff_callback callback,
                                     void* context, skiff_watcher** handle) noexcept nogil:
    cdef Listener* listener = <Listener*>watched
    cdef Watcher** out = <Watcher**>handle
    cdef int result = listener_check(listener) or watcher_new(callback, context, 0, out)
    if result == 0:
        out[0].listener = listener_hold(listener)
        waitq_watch(&listener.waitq, out[0])
        listener_drain_rx(listener)
    return result


cdef public void skiff_unwatch(skiff_watcher* handle) noexcept nogil:
    cdef Watcher* watcher = <Watcher*>handle
    if watcher == NULL:
        return
    cdef Endpoint* ep = watcher.endpoint
    if ep != NULL and endpoint_enter(ep) == 0:
        ep.watch.waiting_watchers -= watcher.flags & SKIFF_WATCH_WAITING
        ep.watch.strict_watchers -= not watcher.flags & SKIFF_WATCH_LENIENT
        waitq_unwatch(&ep.waitq, watcher)
        release_progress(ep)
        endpoint_unlock(ep)
        endpoint_drop(ep)
    elif ep == NULL and watcher.listener.generation == current_generation():
        waitq_unwatch(&watcher.listener.waitq, watcher)
        listener_drop(watcher.listener)
    free(watcher)


cdef void watch_clear(Endpoint* ep) noexcept nogil:
    if ep.watch.descriptor_watcher.callback != NULL:
        descriptor_close(ep.watch.descriptor)
