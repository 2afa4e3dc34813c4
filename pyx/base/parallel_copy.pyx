"""A thread that takes a share of each large transfer: one core cannot fill the memory bus."""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from pyx.base.fork cimport fork_zero_in_child
from pyx.base.spin cimport Spinner, move_to_another_core, spinner_pause, spinner_reset
from pyx.base.system cimport core_count, thread_start
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_publish, atomic_replace, atomic_set, atomic_swap,
)
from pyx.includes.linux cimport sched_getcpu
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef enum:
    PART = 256 << 10
    PARALLEL_THRESHOLD = 2 * PART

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
    int callers_core
    Task task
    void* context

cdef struct SharedCopy:
    CopyPart copy
    void* context
    uint64_t start, end
    int64_t parts, claimed
    int result

cdef Copier copier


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
    while True:
        wait_while(IDLE)
        if sched_getcpu() == atomic_get(&copier.callers_core):
            move_to_another_core()
        if atomic_replace(&copier.state, OFFERED, HELPING):
            copier.task(copier.context)
            announce(IDLE)
    return unused


cdef bint offer(Task task, void* context) noexcept nogil:
    if not copier.tried:
        copier.tried = True
        copier.running = core_count() > 1 and thread_start("skiff-copy", help_forever, NULL) == 0
    if copier.running:
        copier.task, copier.context = task, context
        atomic_publish(&copier.callers_core, sched_getcpu())
        announce(OFFERED)
    return copier.running


cdef void run_both(Task ours, Task theirs, void* context) noexcept nogil:
    """Runs two tasks, side by side if the copier gets to its one in time."""
    cdef bint ours_to_use = not atomic_swap(&copier.taken, True)
    cdef bint offered = ours_to_use and offer(theirs, context)
    ours(context)
    if not offered or atomic_replace(&copier.state, OFFERED, IDLE):
        theirs(context)
    else:
        wait_while(HELPING)
    if ours_to_use:
        atomic_set(&copier.taken, False)


cdef void copy_parts(SharedCopy* job, int64_t part, int direction) noexcept nogil:
    cdef uint64_t position
    cdef int result
    while not atomic_get(&job.result) and atomic_add(&job.claimed, 1) <= job.parts:
        position, part = job.start + part * PART, part + direction
        result = job.copy(job.context, position, min(job.end - position, <uint64_t>PART))
        if result < 0:
            atomic_set(&job.result, result)


cdef void copy_upwards(void* job) noexcept nogil:
    copy_parts(<SharedCopy*>job, 0, 1)


cdef void copy_downwards(void* job) noexcept nogil:
    """Side by side, both threads would clear each fresh huge page, and one of them in vain."""
    copy_parts(<SharedCopy*>job, (<SharedCopy*>job).parts - 1, -1)


cdef int copy_shared(CopyPart copy, void* context, uint64_t position,
                     uint64_t length) noexcept nogil:
    """Calls `copy` on parts of the range, in any order. Each has finished on return."""
    cdef SharedCopy job = SharedCopy(copy, context, position, position + length,
                                     (length + PART - 1) // PART, 0, 0)
    if length < PARALLEL_THRESHOLD:
        return copy(context, position, length)
    run_both(copy_upwards, copy_downwards, &job)
    return job.result


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&copier, sizeof(copier))
