"""A thread that takes a share of each large copy, since one core cannot fill the memory bus."""
from libc.math cimport INFINITY
from libc.string cimport memset

from pyx.atomic cimport atomic_add, atomic_get, atomic_replace, atomic_set, atomic_swap
from pyx.engine.spinner cimport Spinner, spinner_may_move, spinner_pause, spinner_reset
from pyx.engine.system cimport core_count, futex_wait, futex_wake, now, thread_start

cdef enum:
    PART = 256 << 10
    WORTH_SHARING = 2 * PART

cdef const double SPIN_TIME = 100e-6

cdef enum:
    IDLE
    OFFERED
    HELPING

cdef struct Copier:
    int taken  # one caller at a time has the copier
    bint tried
    bint running
    int state
    int sleepers
    CopyPart copy
    void* context
    uint64_t next
    uint64_t end
    int result

cdef Copier copier


cdef void copy_parts() noexcept nogil:
    cdef uint64_t position
    cdef int result
    while True:
        position = atomic_add(&copier.next, PART) - PART
        if position >= copier.end:
            return
        result = copier.copy(copier.context, position, min(copier.end - position, <uint64_t>PART))
        if result < 0:
            atomic_set(&copier.result, result)
            return


cdef void wait_while(int state) noexcept nogil:
    cdef Spinner spinner
    spinner_reset(&spinner, SPIN_TIME, now())
    while atomic_get(&copier.state) == state:
        if not spinner_pause(&spinner, now()):
            atomic_add(&copier.sleepers, 1)
            futex_wait(&copier.state, state, INFINITY)
            atomic_add(&copier.sleepers, -1)


cdef void announce(int state) noexcept nogil:
    atomic_set(&copier.state, state)
    if atomic_get(&copier.sleepers):
        futex_wake(&copier.state)


cdef void* help_forever(void* unused) noexcept nogil:
    spinner_may_move()
    while True:
        wait_while(IDLE)
        if atomic_replace(&copier.state, OFFERED, HELPING):
            copy_parts()
            announce(IDLE)
    return unused


cdef int copy_shared(CopyPart copy, void* context, uint64_t position,
                     uint64_t length) noexcept nogil:
    """Calls `copy` on parts of the range, in any order. Each has finished on return."""
    if length < WORTH_SHARING or atomic_swap(&copier.taken, True):
        return copy(context, position, length)
    if not copier.tried:
        copier.tried = True
        copier.running = core_count() > 1 and thread_start("skiff-copy", help_forever, NULL) == 0
    copier.copy, copier.context = copy, context
    copier.next, copier.end = position, position + length
    copier.result = 0
    if copier.running:
        announce(OFFERED)
    copy_parts()
    if not atomic_replace(&copier.state, OFFERED, IDLE):
        wait_while(HELPING)
    cdef int result = copier.result
    atomic_set(&copier.taken, False)
    return result


cdef void copier_after_fork() noexcept nogil:
    memset(&copier, 0, sizeof(copier))
