"""Tells sleeping threads and watchers that an endpoint or a listener has changed."""
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_get_pointer, atomic_set_pointer, memory_fence,
)
from pyx.includes.likelihood cimport unlikely
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake


cdef void bell_ring(Bell* bell) noexcept nogil:
    cdef Watcher* watcher
    atomic_add(&bell.rings, 1)
    if unlikely(atomic_get(&bell.sleepers)):
        futex_wake(&bell.rings)
    if unlikely(atomic_get_pointer(&bell.watchers) != NULL):
        pthread_mutex_lock(&bell.lock)
        watcher = bell.watchers
        while watcher != NULL:
            watcher.callback(watcher.context, atomic_get(&bell.state))
            watcher = watcher.next
        pthread_mutex_unlock(&bell.lock)


cdef int bell_prepare(Bell* bell) noexcept nogil:
    """Call this, check the condition once more, then pass the result to bell_sleep."""
    atomic_add(&bell.sleepers, 1)
    return atomic_get(&bell.rings)


cdef int bell_sleep(Bell* bell, int rings, double deadline) noexcept nogil:
    """A deadline of 0 only undoes bell_prepare."""
    cdef int result = futex_wait(&bell.rings, rings, deadline) if deadline else 0
    atomic_add(&bell.sleepers, -1)
    return result


cdef void bell_watch(Bell* bell, Watcher* watcher) noexcept nogil:
    pthread_mutex_lock(&bell.lock)
    watcher.next = bell.watchers
    atomic_set_pointer(&bell.watchers, watcher)
    memory_fence()
    watcher.callback(watcher.context, atomic_get(&bell.state))
    pthread_mutex_unlock(&bell.lock)


cdef void bell_unwatch(Bell* bell, Watcher* watcher) noexcept nogil:
    pthread_mutex_lock(&bell.lock)
    cdef Watcher** link = &bell.watchers
    while link[0] != watcher:
        link = &link[0].next
    atomic_set_pointer(link, watcher.next)
    pthread_mutex_unlock(&bell.lock)
