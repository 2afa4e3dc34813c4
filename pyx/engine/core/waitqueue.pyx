"""Tells sleeping threads and watchers that an endpoint or a listener has changed."""
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_get_pointer, atomic_set_pointer, memory_fence,
)
from pyx.includes.likelihood cimport unlikely
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake


cdef void waitq_wake(WaitQueue* waitq) noexcept nogil:
    cdef Watcher* watcher
    atomic_add(&waitq.wakeups, 1)
    if unlikely(atomic_get(&waitq.sleepers)):
        futex_wake(&waitq.wakeups)
    if unlikely(atomic_get_pointer(&waitq.watchers) != NULL):
        pthread_mutex_lock(&waitq.lock)
        watcher = waitq.watchers
        while watcher != NULL:
            watcher.callback(watcher.context, atomic_get(&waitq.state))
            watcher = watcher.next
        pthread_mutex_unlock(&waitq.lock)


cdef int waitq_prepare(WaitQueue* waitq) noexcept nogil:
    atomic_add(&waitq.sleepers, 1)
    return atomic_get(&waitq.wakeups)


cdef int waitq_sleep(WaitQueue* waitq, int wakeups, double deadline) noexcept nogil:
    cdef int result = futex_wait(&waitq.wakeups, wakeups, deadline) if deadline else 0
    atomic_add(&waitq.sleepers, -1)
    return result


cdef void waitq_watch(WaitQueue* waitq, Watcher* watcher) noexcept nogil:
    pthread_mutex_lock(&waitq.lock)
    watcher.next = waitq.watchers
    atomic_set_pointer(&waitq.watchers, watcher)
    memory_fence()
    watcher.callback(watcher.context, atomic_get(&waitq.state))
    pthread_mutex_unlock(&waitq.lock)


cdef void waitq_unwatch(WaitQueue* waitq, Watcher* watcher) noexcept nogil:
    pthread_mutex_lock(&waitq.lock)
    cdef Watcher** link = &waitq.watchers
    while link[0] != watcher:
        link = &link[0].next
    atomic_set_pointer(link, watcher.next)
    pthread_mutex_unlock(&waitq.lock)
