"""Times the kernels that run here for peers, so that a daemon can end one that takes too long."""
from pyx.base.fork cimport fork_zero_in_child
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_self,
)
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now

cdef pthread_mutex_t timers_lock
cdef KernelTimer* timers  # the oldest is last


cdef void kernel_timer_start(KernelTimer* timer) noexcept nogil:
    global timers
    timer.started_at, timer.thread = now(), pthread_self()
    pthread_mutex_lock(&timers_lock)
    timer.next, timers = timers, timer
    pthread_mutex_unlock(&timers_lock)


cdef void kernel_timer_stop(KernelTimer* timer) noexcept nogil:
    cdef KernelTimer** link = &timers
    pthread_mutex_lock(&timers_lock)
    while link[0] != timer:
        link = &link[0].next
    link[0] = timer.next
    pthread_mutex_unlock(&timers_lock)


cdef void kernel_timer_restart() noexcept nogil:
    pthread_mutex_lock(&timers_lock)
    cdef KernelTimer* ours = timers
    while ours != NULL and ours.thread != pthread_self():
        ours = ours.next
    pthread_mutex_unlock(&timers_lock)
    if ours != NULL:
        kernel_timer_stop(ours)
        kernel_timer_start(ours)


cdef public double skiff_longest_kernel() noexcept nogil:
    pthread_mutex_lock(&timers_lock)
    cdef KernelTimer* oldest = timers
    while oldest != NULL and oldest.next != NULL:
        oldest = oldest.next
    cdef double seconds = now() - oldest.started_at if oldest != NULL else 0
    pthread_mutex_unlock(&timers_lock)
    return seconds


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&timers_lock, sizeof(timers_lock))
    fork_zero_in_child(&timers, sizeof(timers))
