"""The engine's three main locks. locks.pxd has the rules, and a debug build asserts them."""
from libc.errno cimport EBADF, EINVAL
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

from pyx.base.errors cimport fail
from pyx.base.fork cimport FORK_CONTROL, check_generation, fork_register
from pyx.engine.core.endpoint cimport endpoint_state
from pyx.engine.core.types cimport ENDPOINT_ENDED, ENDPOINT_OPEN, ENDPOINT_RELEASED, NON_BLOCKING
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_publish, cpu_relax
from pyx.includes.likelihood cimport unlikely
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_timedlock, pthread_mutex_trylock,
    pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load

cdef enum:
    LOCK_SPINS = 200
    LOCK_SOON_NANOSECONDS = 1000000
    SECOND = 1000000000

cdef extern from *:
    """
    __thread ThreadLocks thread_locks;
    """

cdef pthread_mutex_t control_mutex


cdef void control_lock() noexcept nogil:
    check(thread_locks.control == NULL and thread_locks.listener == NULL
          and thread_locks.endpoint == NULL)
    pthread_mutex_lock(&control_mutex)
    note_locked(&thread_locks.control, &control_mutex)


cdef void control_unlock() noexcept nogil:
    note_locked(&thread_locks.control, NULL)
    pthread_mutex_unlock(&control_mutex)


cdef void before_fork() noexcept nogil:
    pthread_mutex_lock(&control_mutex)


cdef void after_fork(bint in_child) noexcept nogil:
    pthread_mutex_unlock(&control_mutex)


cdef at_load register_for_forks() noexcept nogil:
    fork_register(FORK_CONTROL, before_fork, after_fork)


cdef void listener_lock(Listener* listener) noexcept nogil:
    check(thread_locks.listener == NULL and thread_locks.endpoint == NULL)
    pthread_mutex_lock(&listener.lock)
    note_locked(&thread_locks.listener, listener)


cdef void listener_unlock(Listener* listener) noexcept nogil:
    note_locked(&thread_locks.listener, NULL)
    pthread_mutex_unlock(&listener.lock)


cdef bint lock_contended(Endpoint* ep, const timespec* deadline) noexcept nogil:
    """Spins, and then sleeps until `deadline`, or for ever if that is NULL."""
    cdef bint locked = True
    # Threads that poll keep off the lock while there are contenders, so it comes soon.
    atomic_add(&ep.contenders, 1)
    for _ in range(LOCK_SPINS):
        cpu_relax()
        if pthread_mutex_trylock(&ep.lock) == 0:
            break
    else:
        locked = (pthread_mutex_timedlock(&ep.lock, deadline) if deadline != NULL
                  else pthread_mutex_lock(&ep.lock)) == 0
    atomic_add(&ep.contenders, -1)
    return locked


cdef void endpoint_lock(Endpoint* ep) noexcept nogil:
    check(thread_locks.endpoint == NULL)
    if unlikely(pthread_mutex_trylock(&ep.lock) != 0):
        lock_contended(ep, NULL)
    note_locked(&thread_locks.endpoint, ep)


cdef int endpoint_enter(Endpoint* ep) noexcept nogil:
    if ep == NULL:
        return fail(EINVAL, "the endpoint is NULL")
    if check_generation(ep.generation) < 0:
        return -EBADF
    endpoint_lock(ep)
    return 0


cdef bint endpoint_lock_timed(Endpoint* ep) noexcept nogil:
    """The holder may be waiting for a busy device, and the caller has others to serve."""
    cdef timespec deadline
    clock_gettime(CLOCK_REALTIME, &deadline)
    deadline.tv_nsec += LOCK_SOON_NANOSECONDS
    deadline.tv_sec, deadline.tv_nsec = (deadline.tv_sec + deadline.tv_nsec // SECOND,
                                         deadline.tv_nsec % SECOND)
    if not lock_contended(ep, &deadline):
        return False
    note_locked(&thread_locks.endpoint, ep)
    return True


cdef bint endpoint_try_lock(Endpoint* ep) noexcept nogil:
    if atomic_get(&ep.contenders) or pthread_mutex_trylock(&ep.lock) != 0:
        return False
    note_locked(&thread_locks.endpoint, ep)
    return True


cdef inline void check_invariants(const Endpoint* ep) noexcept nogil:
    """What holds whenever an endpoint is unlocked."""
    check((ep.error != 0) == (ep.state >= ENDPOINT_ENDED))
    check(ep.state != ENDPOINT_OPEN or (ep.connected and ep.link.handle != NULL))
    check(ep.state != ENDPOINT_RELEASED or (ep.link.handle == NULL and ep.windows.local.count == 0))
    check(not ep.error or (ep.ops.queue.head == NULL and ep.initiator.in_flight.head == NULL))
    check(ep.initiator.requests_confirmed <= ep.initiator.requests_sent)
    check(ep.target.requests_acknowledged <= ep.target.requests_applied)
    check(ep.tx.flushed <= ep.tx.accepted and ep.offload.landed <= ep.offload.started)
    check(ep.ops.posted >= 0 and ep.run.pool_threads >= 0)
    check(ep.run.mode == NON_BLOCKING
          and (ep.progress.has_blocking_thread or not ep.run.is_blocking))


cdef void endpoint_unlock(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    check_invariants(ep)
    if ep.changed:
        ep.changed = False
        atomic_publish(&ep.waitq.state, endpoint_state(ep))
        waitq_wake(&ep.waitq)
    note_locked(&thread_locks.endpoint, NULL)
    pthread_mutex_unlock(&ep.lock)


cdef void locks_forget() noexcept nogil:
    note_locked(&thread_locks.control, NULL)
    note_locked(&thread_locks.listener, NULL)
    note_locked(&thread_locks.endpoint, NULL)
