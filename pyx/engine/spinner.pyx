"""Polls without getting in the way.

Linux tends to wake a thread on its waker's core, and takes many milliseconds to part two that spin
there. So a spinner yields now and then, and learns from how long that took whether it has company.
"""
from pyx.atomic cimport cpu_relax
from pyx.engine.system cimport now
from pyx.linux cimport (
    CPU_CLR, CPU_COUNT, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity, sched_yield,
)


cdef extern from * nogil:
    """
    typedef struct { int may_move, crowded; double moved_at, hogged_until; } Habits;
    static __thread Habits habits;
    """
    ctypedef struct Habits:
        bint may_move
        bint crowded
        double moved_at
        double hogged_until
    Habits habits

cdef const double YIELD_INTERVAL = 10e-6
cdef const double COMPANY = 2.5e-6  # a yield this long let another thread run
cdef const double HOG = 1e-3  # and this long, one that does not yield back
cdef const double HOG_MEMORY = 20e-3
cdef const double MOVE_INTERVAL = 1e-3


cdef void spinner_may_move() noexcept nogil:
    """For our own threads. The program's stay where the kernel puts them."""
    habits.may_move = True


cdef bint move_to_another_core() noexcept nogil:
    cdef cpu_set_t allowed
    cdef int here = sched_getcpu()
    if here < 0 or sched_getaffinity(0, sizeof(allowed), &allowed) < 0 or CPU_COUNT(&allowed) < 2:
        return False
    cdef cpu_set_t elsewhere = allowed
    CPU_CLR(here, &elsewhere)
    sched_setaffinity(0, sizeof(elsewhere), &elsewhere)
    sched_setaffinity(0, sizeof(allowed), &allowed)
    return True


cdef bint spinner_pause(Spinner* spinner, double time) noexcept nogil:
    """Pauses between two polls. False means that it is time to sleep."""
    if time - spinner.idle_since >= spinner.limit:
        return False
    if time - spinner.yielded_at < YIELD_INTERVAL and not habits.crowded:
        cpu_relax()
        return True
    # Yielding to a hog costs a whole time slice, whereas a sleeper is woken ahead of it.
    if time < habits.hogged_until:
        habits.crowded = False
        return False
    sched_yield()
    spinner.yielded_at = now()
    cdef double away = spinner.yielded_at - time
    habits.crowded = away > COMPANY
    if habits.crowded and habits.may_move and time - habits.moved_at > MOVE_INTERVAL:
        habits.moved_at = time
        move_to_another_core()
    if away > HOG:
        habits.hogged_until = spinner.yielded_at + HOG_MEMORY
    return True
