"""A thread pool for work that may block. Threads start on demand, and exit when idle."""
from libc.errno cimport ETIMEDOUT
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail_memory
from pyx.base.fork cimport fork_guard, fork_zero_in_child
from pyx.base.spin cimport spinner_may_move
from pyx.base.system cimport thread_start
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef const double IDLE_TIMEOUT = 2.0

cdef struct PoolThread:
    PoolThread* next
    int has_work
    Work work
    void* context
    int index

cdef pthread_mutex_t lock
cdef PoolThread* idle  # the last to have worked comes first, since its cache is warm


cdef bint await_work(PoolThread* thread) noexcept nogil:
    global idle
    cdef double deadline = now() + IDLE_TIMEOUT
    cdef PoolThread** link = &idle
    cdef bint exits
    pthread_mutex_lock(&lock)
    thread.has_work = False
    thread.next, idle = idle, thread
    pthread_mutex_unlock(&lock)
    while not atomic_get(&thread.has_work):
        if futex_wait(&thread.has_work, False, deadline) == -ETIMEDOUT:
            pthread_mutex_lock(&lock)
            exits = not thread.has_work
            if exits:
                while link[0] != thread:
                    link = &link[0].next
                link[0] = thread.next
            pthread_mutex_unlock(&lock)
            return not exits
    return True


cdef void* pool_thread_main(void* argument) noexcept nogil:
    cdef PoolThread* thread = <PoolThread*>argument
    spinner_may_move()
    while True:
        thread.work(thread.context, thread.index)
        if not await_work(thread):
            free(thread)
            return NULL


cdef int thread_pool_run(Work work, void* context, int index) noexcept nogil:
    global idle
    fork_guard()
    pthread_mutex_lock(&lock)
    cdef PoolThread* thread = idle
    if thread != NULL:
        idle = thread.next
        thread.work, thread.context, thread.index = work, context, index
        atomic_set(&thread.has_work, True)
    pthread_mutex_unlock(&lock)
    if thread != NULL:
        futex_wake(&thread.has_work)
        return 0
    thread = <PoolThread*>calloc(1, sizeof(PoolThread))
    if thread == NULL:
        return fail_memory()
    thread.work, thread.context, thread.index = work, context, index
    cdef int result = thread_start("skiff-pool", pool_thread_main, thread)
    if result < 0:
        free(thread)
    return result


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&lock, sizeof(lock))
    fork_zero_in_child(&idle, sizeof(idle))
