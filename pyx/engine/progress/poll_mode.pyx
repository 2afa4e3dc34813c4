"""Decides when a link may lapse: be left unarmed, because its caller keeps coming straight back.

Arming and disarming take system calls, which cost as much as a small transfer. If the caller stays
away after all, the peer waits for the worker's next look, so each such wait makes lapses rarer.
"""
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_swap
from pyx.includes.threads cimport now


cdef extern from * nogil:
    """
    #define load_time(p) ({ double time; __atomic_load(p, &time, __ATOMIC_RELAXED); time; })
    #define store_time(p, time) __atomic_store(p, &(double){time}, __ATOMIC_RELAXED)
    """
    double load_time(const double* place)
    void store_time(double* place, double time)

cdef enum:
    LEAST_STREAK = 16
    MOST_DOUBLINGS = 8
    WORTH_A_WAIT = 8  # a lapse that outlasts so many looks has saved more than its end can cost

cdef const double STRAIGHT_BACK = 30e-6
cdef const double EACH_JOIN = 2e-6
cdef const double STILL_BUSY = 200e-6  # a call may work this long before it polls


cdef void lapse_note_return(Endpoint* ep) noexcept nogil:
    store_time(&ep.lapse.returned_at, now())


cdef void lapse_note_poll(Endpoint* ep) noexcept nogil:
    atomic_publish(&ep.lapse.polled, True)


cdef void lapse_note_joins(Endpoint* ep, int count) noexcept nogil:
    ep.lapse.joins = count


cdef bint is_lapsed(const Endpoint* ep) noexcept nogil:
    return atomic_get(&ep.lapse.watched) and not (ep.progress.armed or ep.progress.drivers
                                                  or ep.progress.has_runner)


cdef bint lapse_suits(Endpoint* ep, double time) noexcept nogil:
    """Asked each time that a caller leaves nothing that is urgent."""
    cdef int needed = LEAST_STREAK << ep.lapse.doubts
    cdef double back = ep.lapse.returned_at if ep.lapse.returned_at > ep.lapse.left_at else time
    if back - ep.lapse.left_at < STRAIGHT_BACK + ep.lapse.joins * EACH_JOIN:
        ep.lapse.streak = min(ep.lapse.streak + 1 + ep.lapse.joins, 2 * needed)
    else:
        ep.lapse.streak //= 2
    ep.lapse.joins = 0
    store_time(&ep.lapse.left_at, time)
    return ep.lapse.streak >= needed


cdef bint lapse_goes_on(Endpoint* ep, double time) noexcept nogil:
    """Whether callers still poll the link. Asked without the endpoint's lock."""
    cdef double latest = max(load_time(&ep.lapse.left_at), load_time(&ep.lapse.returned_at))
    cdef bint recent = time - latest < STILL_BUSY
    if not ((atomic_swap(&ep.lapse.polled, False) and recent) or atomic_get(&ep.progress.drivers)):
        return False
    ep.lapse.looks += recent and ep.lapse.looks < WORTH_A_WAIT
    return True


cdef void lapse_judge(Endpoint* ep, bint peer_was_waiting) noexcept nogil:
    cdef bint was_costly = peer_was_waiting and ep.lapse.looks < WORTH_A_WAIT
    ep.lapse.doubts = min(max(ep.lapse.doubts + (1 if was_costly else -1), 0), MOST_DOUBLINGS)
    ep.lapse.looks = 0
    ep.lapse.streak = 0
