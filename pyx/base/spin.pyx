"""Busy-polling that yields to other threads on the same core.

Linux tends to wake a thread on its waker's core, and takes many milliseconds to separate two that
spin there. So a spinner yields now and then, and the time that takes shows if the core is shared.
"""
from pyx.includes.atomic cimport cpu_relax
from pyx.includes.linux cimport (
    CPU_CLR, CPU_COUNT, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity, sched_yield,
)
from pyx.includes.threads cimport now


cdef extern from * nogil:
    """
    typedef struct { int may_move, contended; double moved_at, no_yield_until, backoff; } History;
    static __thread History history;
    """
    ctypedef struct History:
        bint may_move
        int contended  # how many yields in a row let another thread run
        double moved_at
        double no_yield_until
        double backoff  # how long this thread avoids yielding after a slow yield
    History history

cdef enum:
    MOVE_THRESHOLD = 3  # fewer yields in a row may be due to interrupts or kernel threads

cdef const double YIELD_INTERVAL = 30e-6  # a round trip over loopback ends sooner
cdef const double CONTENDED_YIELD = 2.5e-6  # a longer yield let another thread run
cdef const double SLOW_YIELD = 1e-3  # such a yield ran a thread that does not yield
cdef const double MIN_BACKOFF = 20e-3
cdef const double MAX_BACKOFF = 0.5
cdef const double MOVE_INTERVAL = 1e-3


cdef void spinner_may_move() noexcept nogil:
    """For our own threads. The program's stay where the kernel puts them."""
    history.may_move = True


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
    if core == sched_getcpu() and now() > history.no_yield_until:
        move_to_another_core()


cdef void record_yield(double time, double duration) noexcept nogil:
    history.contended = history.contended + 1 if duration > CONTENDED_YIELD else 0
    if duration > SLOW_YIELD:
        # One slow yield may be chance. Each that follows closely doubles the back-off.
        history.backoff = (min(max(2 * history.backoff, MIN_BACKOFF), MAX_BACKOFF)
                           if time - history.no_yield_until < MIN_BACKOFF else 0)
        history.no_yield_until = time + duration + history.backoff
    elif (history.contended >= MOVE_THRESHOLD and history.may_move
          and time - history.moved_at > MOVE_INTERVAL):
        history.moved_at, history.contended = time, 0
        move_to_another_core()


cdef bint spinner_pause(Spinner* spinner, double time) noexcept nogil:
    """Pauses between two polls. False means that it is time to sleep."""
    if time - spinner.idle_since >= spinner.limit:
        return False
    if time - spinner.yielded_at < YIELD_INTERVAL and not history.contended:
        cpu_relax()
        return True
    # A slow yield costs a whole time slice, whereas a sleeper preempts the other thread on waking.
    if time < history.no_yield_until:
        history.contended = 0
        return False
    sched_yield()
    spinner.yielded_at = now()
    record_yield(time, spinner.yielded_at - time)
    return True
