"""Decides when a link is in poll mode: left unarmed, because its caller keeps calling.

Arming and disarming take system calls, which cost as much as a small transfer. If the caller stays
away after all, the peer waits for the progress thread's next tick.
"""
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport PollMode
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
    MIN_BUSY_CALLS = 16  # calls in quick succession before poll mode begins

cdef const double MAX_CALL_GAP = 30e-6  # seconds between two calls in quick succession
cdef const double TIME_PER_COALESCED = 2e-6
cdef const double MAX_POLL_GAP = 200e-6  # a call may work this long before it polls


cdef void poll_mode_note_call(Endpoint* ep) noexcept nogil:
    store_time(&ep.poll_mode.called_at, now())


cdef void poll_mode_note_poll(Endpoint* ep) noexcept nogil:
    atomic_publish(&ep.poll_mode.polled, True)


cdef void poll_mode_note_coalesced(Endpoint* ep, int count) noexcept nogil:
    ep.poll_mode.coalesced = count


cdef bint is_in_poll_mode(const Endpoint* ep) noexcept nogil:
    return (atomic_get(&ep.poll_mode.watched) and not ep.progress.armed
            and not (ep.progress.polling_callers or ep.progress.has_blocking_thread))


cdef bint poll_mode_suits(Endpoint* ep, double time) noexcept nogil:
    """Whether to enter poll mode. Asked whenever a caller returns with no urgent work left."""
    check_locked(ep)
    cdef PollMode* mode = &ep.poll_mode
    cdef double called_at = mode.called_at if mode.called_at > mode.released_at else time
    if called_at - mode.released_at < MAX_CALL_GAP + mode.coalesced * TIME_PER_COALESCED:
        mode.busy_calls = min(mode.busy_calls + 1 + mode.coalesced, 2 * MIN_BUSY_CALLS)
    else:
        mode.busy_calls //= 2
    mode.coalesced = 0
    store_time(&mode.released_at, time)
    return mode.busy_calls >= MIN_BUSY_CALLS


cdef bint poll_mode_tick(Endpoint* ep, double time) noexcept nogil:
    """Whether callers are still polling the link, so that poll mode goes on."""
    cdef double latest = max(load_time(&ep.poll_mode.released_at),
                             load_time(&ep.poll_mode.called_at))
    return ((atomic_swap(&ep.poll_mode.polled, False) and time - latest < MAX_POLL_GAP)
            or atomic_get(&ep.progress.polling_callers))
