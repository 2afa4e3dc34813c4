"""Polls without getting in the way.

Linux tends to wake a thread on its waker's core, and takes many milliseconds to part two that spin
there. So a spinner yields now and then, and learns from how long that took whether it has company.
"""
from pyx.includes.atomic cimport cpu_relax
from pyx.includes.linux cimport (
    CPU_CLR, CPU_COUNT, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity, sched_yield,
)
from pyx.includes.threads cimport now


cdef extern from * nogil:
    """
    typedef struct { int may_move, crowded; double moved_at, hogged_until, caution; } Habits;
    static __thread Habits habits;
    """
    ctypedef struct Habits:
        bint may_move
        int crowded  # how many yields in a row let another thread run
        double moved_at
        double hogged_until
        double caution  # how long the last hog stopped this thread from yielding
    Habits habits

cdef enum:
    PROOF = 3  # fewer in a row may be interrupts, or the kernel's own threads

cdef const double YIELD_INTERVAL = 30e-6  # a round trip over loopback ends sooner
cdef const double COMPANY = 2.5e-6
cdef const double HOG = 1e-3  # a yield this long met a thread that does not yield back
cdef const double MIN_CAUTION = 20e-3
cdef const double MAX_CAUTION = 0.5
cdef const double MOVE_INTERVAL = 1e-3


cdef void spinner_may_move() noexcept nogil:
    """For our own threads. The program's stay where the kernel puts them."""
    habits.may_move = True


cdef void move_to_another_core() noexcept nogil:
    cdef cpu_set_t allowed
    cdef int here = sched_getcpu()
    if here < 0 or sched_getaffinity(0, sizeof(allowed), &allowed) < 0 or CPU_COUNT(&allowed) < 2:
        return
    cdef cpu_set_t elsewhere = allowed
    CPU_CLR(here, &elsewhere)
    sched_setaffinity(0, sizeof(elsewhere), &elsewhere)
    sched_setaffinity(0, sizeof(allowed), &allowed)


cdef void spinner_avoid(int core) noexcept nogil:
    """Leaves a core on which the thread that we are about to poll for is busy."""
    if core == sched_getcpu() and now() > habits.hogged_until:
        move_to_another_core()


cdef void learn(double time, double away) noexcept nogil:
    habits.crowded = habits.crowded + 1 if away > COMPANY else 0
    if away > HOG:
        # One may be chance. Each that follows closely doubles the time without yielding.
        habits.caution = (min(max(2 * habits.caution, MIN_CAUTION), MAX_CAUTION)
                          if time - habits.hogged_until < MIN_CAUTION else 0)
        habits.hogged_until = time + away + habits.caution
    elif habits.crowded >= PROOF and habits.may_move and time - habits.moved_at > MOVE_INTERVAL:
        habits.moved_at, habits.crowded = time, 0
        move_to_another_core()


cdef bint spinner_pause(Spinner* spinner, double time) noexcept nogil:
    """Pauses between two polls. False means that it is time to sleep."""
    if time - spinner.idle_since >= spinner.limit:
        return False
    if time - spinner.yielded_at < YIELD_INTERVAL and not habits.crowded:
        cpu_relax()
        return True
    # Yielding to a hog costs a whole time slice, whereas a sleeper is woken ahead of it.
    if time < habits.hogged_until:
        habits.crowded = 0
        return False
    sched_yield()
    spinner.yielded_at = now()
    learn(time, spinner.yielded_at - time)
    return True
