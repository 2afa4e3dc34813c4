"""Times the kernels that run here for peers, so that a daemon can end one that takes too long."""
from pyx.base.fork cimport fork_zero_in_child
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now


cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()

cdef pthread_mutex_t stopwatches_lock
cdef Stopwatch* stopwatches  # the oldest is last


cdef void stopwatch_start(Stopwatch* stopwatch) noexcept nogil:
    global stopwatches
    stopwatch.started_at, stopwatch.thread = now(), pthread_self()
    pthread_mutex_lock(&stopwatches_lock)
    stopwatch.next, stopwatches = stopwatches, stopwatch
    pthread_mutex_unlock(&stopwatches_lock)


cdef void stopwatch_stop(Stopwatch* stopwatch) noexcept nogil:
    cdef Stopwatch** link = &stopwatches
    pthread_mutex_lock(&stopwatches_lock)
    while link[0] != stopwatch:
        link = &link[0].next
    link[0] = stopwatch.next
    pthread_mutex_unlock(&stopwatches_lock)


cdef void stopwatch_restart() noexcept nogil:
    pthread_mutex_lock(&stopwatches_lock)
    cdef Stopwatch* ours = stopwatches
    while ours != NULL and ours.thread != pthread_self():
        ours = ours.next
    pthread_mutex_unlock(&stopwatches_lock)
    if ours != NULL:
        stopwatch_stop(ours)
        stopwatch_start(ours)


cdef public double skiff_longest_kernel() noexcept nogil:
    pthread_mutex_lock(&stopwatches_lock)
    cdef Stopwatch* oldest = stopwatches
    while oldest != NULL and oldest.next != NULL:
        oldest = oldest.next
    cdef double seconds = now() - oldest.started_at if oldest != NULL else 0
    pthread_mutex_unlock(&stopwatches_lock)
    return seconds


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&stopwatches_lock, sizeof(stopwatches_lock))
    fork_zero_in_child(&stopwatches, sizeof(stopwatches))
