"""Keeps Skiff's own work going while one of the program's streams waits for it.

To load a kernel or to free memory, the driver waits until the context is idle, and meanwhile blocks
every other call in that context. Programs do both all the time, since kernels load at their first
launch. If a stream were waiting for Skiff's work in the same context, neither would ever go on. So
that work then takes a secondary context.
"""
from libc.stdlib cimport free, malloc

from pyx.base.system cimport sleep_with_backoff
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport now
from pyx.memory.cuda.context cimport (
    PRIMARY, SECONDARY, Gpu, cuda_enter, cuda_enter_context, cuda_start,
)

cdef extern from * nogil:
    """
    static __thread int thread_is_enqueuing;
    """
    int thread_is_enqueuing

cdef struct Deferred:
    Deferred* next
    Work work
    void* context
    int index


cdef bint cuda_has_waiting_stream(const Device* device) noexcept nogil:
    return atomic_get(&(<Gpu*>device).waiting_calls) > 0


cdef bint cuda_may_have_waiting_stream(const Device* device) noexcept nogil:
    return cuda_has_waiting_stream(device) or atomic_get(&(<Gpu*>device).captured_calls) > 0


cdef void cuda_set_enqueuing(bint is_enqueuing) noexcept nogil:
    (&thread_is_enqueuing)[0] = is_enqueuing


cdef int cuda_work_context(const Device* device) noexcept nogil:
    return PRIMARY if thread_is_enqueuing or not cuda_may_have_waiting_stream(device) else SECONDARY


cdef int cuda_enter_for_work(Device* device, SavedContext* saved) noexcept nogil:
    cdef int* users = &(<Gpu*>device).primary_users
    if thread_is_enqueuing:
        return cuda_enter(device, saved)
    atomic_add(users, 1)
    if cuda_may_have_waiting_stream(device):
        atomic_add(users, -1)
        return cuda_enter_context(device, SECONDARY, saved)
    cdef int result = cuda_enter(device, saved)
    if result == 0:
        saved.users = users
    else:
        atomic_add(users, -1)
    return result


cdef void cuda_waiting_begins(Device* device, bint is_captured) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    cdef double since = now()
    atomic_add(&gpu.captured_calls if is_captured else &gpu.waiting_calls, 1)
    while atomic_get(&gpu.primary_users) > 0:
        sleep_with_backoff(since)


cdef Deferred* take_deferred(Gpu* gpu) noexcept nogil:
    pthread_mutex_lock(&gpu.events_lock)
    cdef Deferred* first = <Deferred*>gpu.deferred
    if first != NULL:
        gpu.deferred = first.next
    pthread_mutex_unlock(&gpu.events_lock)
    return first


cdef bint run_next_deferred(Device* device) noexcept nogil:
    cdef Deferred* deferred = take_deferred(<Gpu*>device)
    if deferred == NULL:
        return False
    deferred.work(deferred.context, deferred.index)
    free(deferred)
    return True


cdef bint cuda_run_deferred(Device* device) noexcept nogil:
    cdef bint had_any = False
    while run_next_deferred(device):
        had_any = True
    return had_any


cdef void run_while_none_waits(void* device, int unused) noexcept nogil:
    while not cuda_has_waiting_stream(<Device*>device) and run_next_deferred(<Device*>device):
        pass


cdef void cuda_waiting_ends(Device* device, bint is_captured) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    if is_captured:
        atomic_add(&gpu.captured_calls, -1)
    elif atomic_add(&gpu.waiting_calls, -1) == 0 and atomic_get_pointer(&gpu.deferred) != NULL:
        thread_pool_run(run_while_none_waits, device, 0)


cdef void cuda_defer(Device* device, Work work, void* context, int index) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    cdef bint must_wait = cuda_may_have_waiting_stream(device) and cuda_start() >= 0
    cdef Deferred* deferred = <Deferred*>malloc(sizeof(Deferred)) if must_wait else NULL
    if deferred == NULL:
        work(context, index)
        return
    deferred.work, deferred.context, deferred.index = work, context, index
    pthread_mutex_lock(&gpu.events_lock)
    deferred.next, gpu.deferred = <Deferred*>gpu.deferred, deferred
    pthread_mutex_unlock(&gpu.events_lock)
    if not cuda_has_waiting_stream(device):
        thread_pool_run(run_while_none_waits, device, 0)
