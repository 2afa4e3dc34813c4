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
    MIN_BUSY_CALLS = 16
    MAX_BACKOFF = 8
    PAYOFF_TICKS = 8  # a lapse that outlasts so many looks has saved more than its end can cost

cdef const double STRAIGHT_BACK = 30e-6
cdef const double TIME_PER_COALESCED = 2e-6
cdef const double STILL_BUSY = 200e-6  # a call may work this long before it polls


cdef void poll_mode_note_return(Endpoint* ep) noexcept nogil:
    store_time(&ep.poll_mode.returned_at, now())


cdef void poll_mode_note_poll(Endpoint* ep) noexcept nogil:
    atomic_publish(&ep.poll_mode.polled, True)


cdef void poll_mode_note_coalesced(Endpoint* ep, int count) noexcept nogil:
    ep.poll_mode.coalesced = count


cdef bint is_in_poll_mode(const Endpoint* ep) noexcept nogil:
    return atomic_get(&ep.poll_mode.watched) and not (ep.progress.armed
                                                      or ep.progress.polling_callers
                                                      or ep.progress.has_blocking_thread)


cdef bint poll_mode_suits(Endpoint* ep, double time) noexcept nogil:
    """Asked each time that a caller leaves nothing that is urgent."""
    cdef int needed = MIN_BUSY_CALLS << ep.poll_mode.backoff
    cdef double back = (ep.poll_mode.returned_at if ep.poll_mode.returned_at > ep.poll_mode.left_at
                        else time)
    if back - ep.poll_mode.left_at < STRAIGHT_BACK + ep.poll_mode.coalesced * TIME_PER_COALESCED:
        ep.poll_mode.busy_calls = min(ep.poll_mode.busy_calls + 1 + ep.poll_mode.coalesced,
                                      2 * needed)
    else:
        ep.poll_mode.busy_calls //= 2
    ep.poll_mode.coalesced = 0
    store_time(&ep.poll_mode.left_at, time)
    return ep.poll_mode.busy_calls >= needed


cdef bint poll_mode_goes_on(Endpoint* ep, double time) noexcept nogil:
    """Whether callers still poll the link. Asked without the endpoint's lock."""
    cdef double latest = max(load_time(&ep.poll_mode.left_at), load_time(&ep.poll_mode.returned_at))
    cdef bint recent = time - latest < STILL_BUSY
    if not ((atomic_swap(&ep.poll_mode.polled, False) and recent)
            or atomic_get(&ep.progress.polling_callers)):
        return False
    ep.poll_mode.ticks += recent and ep.poll_mode.ticks < PAYOFF_TICKS
    return True


cdef void poll_mode_judge(Endpoint* ep, bint peer_was_waiting) noexcept nogil:
    cdef bint was_costly = peer_was_waiting and ep.poll_mode.ticks < PAYOFF_TICKS
    ep.poll_mode.backoff = min(max(ep.poll_mode.backoff + (1 if was_costly else -1), 0),
                               MAX_BACKOFF)
    ep.poll_mode.ticks = 0
    ep.poll_mode.busy_calls = 0
