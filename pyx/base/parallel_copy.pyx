"""A helper thread that shares each large copy, since one core cannot saturate the memory bus."""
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

cdef struct SharedCopy:
    CopyPart copy
    void* context
    uint64_t start, end
    int64_t parts, claimed
    int result

cdef struct Helper:
    int taken  # one caller at a time may use the helper
    bint start_attempted
    bint running
    int state
    int sleepers
    int callers_core
    SharedCopy* job

cdef Helper helper


cdef void wait_while(int state) noexcept nogil:
    cdef Spinner spinner
    spinner_reset(&spinner, SPIN_TIME, now())
    while atomic_get(&helper.state) == state:
        if not spinner_pause(&spinner, now()):
            atomic_add(&helper.sleepers, 1)
            futex_wait(&helper.state, state, INFINITY)
            atomic_add(&helper.sleepers, -1)


cdef void set_state(int state) noexcept nogil:
    atomic_set(&helper.state, state)
    if atomic_get(&helper.sleepers):
        futex_wake(&helper.state)


cdef void copy_parts(SharedCopy* job, int64_t part, int direction) noexcept nogil:
    cdef uint64_t position
    cdef int result
    while not atomic_get(&job.result) and atomic_add(&job.claimed, 1) <= job.parts:
        position, part = job.start + part * PART, part + direction
        result = job.copy(job.context, position, min(job.end - position, <uint64_t>PART))
        if result < 0:
            atomic_set(&job.result, result)


cdef void* helper_main(void* unused) noexcept nogil:
    while True:
        wait_while(IDLE)
        if sched_getcpu() == atomic_get(&helper.callers_core):
            move_to_another_core()
        if atomic_replace(&helper.state, OFFERED, HELPING):
            # From the far end. Side by side, both threads would zero each new huge page.
            copy_parts(helper.job, helper.job.parts - 1, -1)
            set_state(IDLE)
    return unused


cdef bint offer(SharedCopy* job) noexcept nogil:
    if not helper.start_attempted:
        helper.start_attempted = True
        helper.running = core_count() > 1 and thread_start("skiff-copy", helper_main, NULL) == 0
    if helper.running:
        helper.job = job
        atomic_publish(&helper.callers_core, sched_getcpu())
        set_state(OFFERED)
    return helper.running


cdef int parallel_copy(CopyPart copy, void* context, uint64_t position,
                       uint64_t length) noexcept nogil:
    """Calls `copy` on parts of the range, in any order. Each has finished on return."""
    cdef SharedCopy job = SharedCopy(copy, context, position, position + length,
                                     (length + PART - 1) // PART, 0, 0)
    if length < PARALLEL_THRESHOLD:
        return copy(context, position, length)
    cdef bint has_helper = not atomic_swap(&helper.taken, True)
    cdef bint offered = has_helper and offer(&job)
    copy_parts(&job, 0, 1)
    if offered and not atomic_replace(&helper.state, OFFERED, IDLE):
        wait_while(HELPING)
    if has_helper:
        atomic_set(&helper.taken, False)
    return job.result


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&helper, sizeof(helper))
