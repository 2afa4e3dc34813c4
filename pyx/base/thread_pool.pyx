"""Threads for work that may block. They start when wanted, and end after a while without work."""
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

cdef const double PATIENCE = 2.0

cdef struct Hand:
    Hand* next
    int has_work
    Work work
    void* context
    int index

cdef pthread_mutex_t lock
cdef Hand* idle  # the last to have worked comes first, since its cache is warm


cdef bint await_work(Hand* hand) noexcept nogil:
    global idle
    cdef double deadline = now() + PATIENCE
    cdef Hand** link = &idle
    cdef bint leaves
    pthread_mutex_lock(&lock)
    hand.has_work = False
    hand.next, idle = idle, hand
    pthread_mutex_unlock(&lock)
    while not atomic_get(&hand.has_work):
        if futex_wait(&hand.has_work, False, deadline) == -ETIMEDOUT:
            pthread_mutex_lock(&lock)
            leaves = not hand.has_work
            if leaves:
                while link[0] != hand:
                    link = &link[0].next
                link[0] = hand.next
            pthread_mutex_unlock(&lock)
            return not leaves
    return True


cdef void* work_while_wanted(void* argument) noexcept nogil:
    cdef Hand* hand = <Hand*>argument
    spinner_may_move()
    while True:
        hand.work(hand.context, hand.index)
        if not await_work(hand):
            free(hand)
            return NULL


cdef int crew_send(Work work, void* context, int index) noexcept nogil:
    global idle
    fork_guard()
    pthread_mutex_lock(&lock)
    cdef Hand* hand = idle
    if hand != NULL:
        idle = hand.next
        hand.work, hand.context, hand.index = work, context, index
        atomic_set(&hand.has_work, True)
    pthread_mutex_unlock(&lock)
    if hand != NULL:
        futex_wake(&hand.has_work)
        return 0
    hand = <Hand*>calloc(1, sizeof(Hand))
    if hand == NULL:
        return fail_memory()
    hand.work, hand.context, hand.index = work, context, index
    cdef int result = thread_start("skiff-crew", work_while_wanted, hand)
    if result < 0:
        free(hand)
    return result


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&lock, sizeof(lock))
    fork_zero_in_child(&idle, sizeof(idle))
