"""The background threads that move endpoints forward while no caller does.

A worker polls the endpoints on its list. One that stays idle is armed and leaves the list, and a
worker with an empty list sleeps.
"""
from libc.math cimport INFINITY
from libc.string cimport memset

from pyx.base.epoll cimport Poller, poller_add, poller_change, poller_remove, poller_start
from pyx.base.settings.store cimport setting_number
from pyx.base.spin cimport Spinner, spinner_avoid, spinner_may_move, spinner_pause, spinner_reset
from pyx.base.system cimport core_count
from pyx.engine.core.endpoint cimport (
    endpoint_drop, endpoint_hold, endpoint_lock_soon, endpoint_retire, endpoint_try_lock,
    endpoint_unlock,
)
from pyx.engine.core.types cimport PUMP_BUDGET
from pyx.engine.progress.blocking_thread cimport runner_summon
from pyx.engine.progress.idle_trim cimport rest_if_due, trim_buffers
from pyx.engine.progress.poll_mode cimport LAPSE_MILLISECONDS, lapse_goes_on, lapse_judge
from pyx.engine.progress.progress cimport disarm, pump, rearm
from pyx.includes.atomic cimport (
    atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer, atomic_swap,
)
from pyx.includes.likelihood cimport unlikely
from pyx.includes.linux cimport (
    EPOLLET, epoll_event, epoll_wait, eventfd_write, pollfd, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock,
)
from pyx.includes.threads cimport now

cdef enum:
    MAX_WORKERS = 64
    MAX_AUTOMATIC_WORKERS = 8
    CORES_PER_WORKER = 4
    MAX_EVENTS = 64
    WORTH_FORGETTING = 32

# How long the listed endpoints may keep a worker from looking at the others.
cdef const double EPOLL_INTERVAL = 20e-6

cdef struct Worker:
    Poller poller
    pthread_mutex_t lock
    Endpoint* kicked
    bint sleeping
    bint may_spin
    Endpoint* listed
    Endpoint* lapsed  # under the lock
    double looked_at

cdef struct Pool:
    int size
    int started
    unsigned assigned
    Worker workers[MAX_WORKERS]

cdef Pool pool


cdef void enlist(Worker* worker, Endpoint* ep, double time) noexcept nogil:
    ep.active_at = time
    ep.next_listed = worker.listed
    worker.listed = ep


cdef void look_at_lapsed(Worker* worker, double time) noexcept nogil:
    cdef Endpoint** link = &worker.lapsed
    cdef Endpoint* ep
    worker.looked_at = time
    pthread_mutex_lock(&worker.lock)
    while link[0] != NULL:
        ep = link[0]
        if lapse_goes_on(ep, time):
            link = &ep.lapse.next
            continue
        link[0] = ep.lapse.next
        # In this order, since a caller disarms first and then asks to be watched.
        atomic_set(&ep.lapse.watched, False)
        if not atomic_get(&ep.armed) and not atomic_swap(&ep.listed, True):
            atomic_set(&ep.lapse.ended, True)
            enlist(worker, ep, time)
        else:
            pthread_mutex_unlock(&worker.lock)
            endpoint_drop(ep)
            pthread_mutex_lock(&worker.lock)
    pthread_mutex_unlock(&worker.lock)


cdef void take_events(Worker* worker) noexcept nogil:
    cdef epoll_event events[MAX_EVENTS]
    cdef Endpoint* ep
    cdef Endpoint* following
    pthread_mutex_lock(&worker.lock)
    cdef bint sleeping = worker.listed == NULL and worker.kicked == NULL
    cdef int timeout = LAPSE_MILLISECONDS if worker.lapsed != NULL else -1
    worker.sleeping = sleeping
    pthread_mutex_unlock(&worker.lock)
    cdef int count = epoll_wait(worker.poller.epoll, events, MAX_EVENTS, timeout if sleeping else 0)
    cdef double time = now()
    cdef int at
    for at in range(count):
        ep = <Endpoint*>events[at].data.ptr
        if ep != NULL and not atomic_swap(&ep.listed, True):
            # A stream also wakes us for a probe, which is no reason to spin.
            enlist(worker, endpoint_hold(ep), time if ep.instant or ep.driven else 0)
    pthread_mutex_lock(&worker.lock)
    worker.sleeping = False
    ep = worker.kicked
    atomic_set_pointer(&worker.kicked, NULL)
    pthread_mutex_unlock(&worker.lock)
    while ep != NULL:
        following = ep.next_listed
        enlist(worker, ep, time)
        ep = following
    if timeout > 0 and time - worker.looked_at >= LAPSE_MILLISECONDS * 1e-3:
        look_at_lapsed(worker, time)


cdef enum Visit:
    LEAVES
    IDLES
    WORKED


cdef Visit tend(Endpoint* ep, double time) noexcept nogil:
    if unlikely(ep.drivers or ep.has_runner or ep.link == NULL):
        return LEAVES
    disarm(ep)
    if unlikely(ep.lapse.wanted):
        # Or this thread would keep taking the messages that its busy caller is about to ask for.
        ep.lapse.wanted = False
        worker_watch_lapse(ep)
        return LEAVES
    cdef bint worked = pump(ep, PUMP_BUDGET)
    if unlikely(ep.lapse.ended):
        ep.lapse.ended = False
        lapse_judge(ep, worked)
    if unlikely(ep.stalls):
        runner_summon(ep)
        return WORKED if ep.error else LEAVES
    if worked:
        ep.active_at = now()
        return WORKED
    rest_if_due(ep)
    if ((<Worker*>ep.worker).may_spin and time - ep.active_at < ep.spin_time) or not rearm(ep):
        return IDLES
    trim_buffers(ep)
    return LEAVES


cdef Visit visit(Endpoint* ep, double time) noexcept nogil:
    if unlikely(not endpoint_try_lock(ep)):
        if (<Worker*>ep.worker).may_spin and not atomic_get(&ep.drivers):
            return IDLES
        if not endpoint_lock_soon(ep):  # to leave it to its driver, or to stop spinning
            return IDLES
    cdef bint ended = ep.error
    cdef bint woken = ep.armed != 0
    cdef Visit outcome = LEAVES if ended else tend(ep, time)
    cdef int waker_core = -1
    if unlikely(woken) and outcome != LEAVES and ep.transport.waker_core != NULL:
        waker_core = ep.transport.waker_core(ep.link)
    if unlikely(outcome == LEAVES):
        atomic_set(&ep.listed, False)
        # The control thread's kick does nothing while the endpoint is listed.
        if not ended and atomic_get(&ep.hangup) and not atomic_swap(&ep.listed, True):
            pump(ep, PUMP_BUDGET)
            outcome = WORKED
    endpoint_unlock(ep)
    if unlikely(ended):
        endpoint_retire(ep)
    elif waker_core >= 0:
        spinner_avoid(waker_core)
    return outcome


cdef bint visit_all(Worker* worker, double time) noexcept nogil:
    cdef Endpoint** link = &worker.listed
    cdef Endpoint* ep
    cdef Endpoint* following
    cdef Visit outcome
    cdef bint worked = False
    while link[0] != NULL:
        ep = link[0]
        following = ep.next_listed  # a kick may reuse the field as soon as the endpoint leaves
        outcome = visit(ep, time)
        if unlikely(outcome == LEAVES):
            link[0] = following
            endpoint_drop(ep)
        else:
            link = &ep.next_listed
        worked |= outcome == WORKED
    return worked


cdef void* work_forever(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Spinner spinner
    cdef double time = 0
    cdef double polled_at = 0
    cdef bint waking
    spinner_may_move()
    spinner_reset(&spinner, INFINITY, time)
    while True:
        waking = worker.listed == NULL
        if waking or time - polled_at > EPOLL_INTERVAL or atomic_get_pointer(&worker.kicked):
            take_events(worker)
            time = polled_at = now()
        if visit_all(worker, time) or waking:
            time = now()
            spinner_reset(&spinner, INFINITY, time)
            worker.may_spin = True
        elif worker.listed != NULL:
            worker.may_spin = spinner_pause(&spinner, time)
            time = now()
    return argument


cdef int start_next(int wanted_workers) noexcept nogil:
    if pool.size == 0:
        pool.size = min(wanted_workers or min(core_count() // CORES_PER_WORKER,
                                              <int>MAX_AUTOMATIC_WORKERS), <int>MAX_WORKERS) or 1
    cdef int index = pool.assigned % pool.size
    cdef Worker* worker = &pool.workers[index]
    cdef int result
    if index == pool.started:
        result = poller_start(&worker.poller, "skiff-progress", work_forever, worker)
        if result < 0:
            return result
        pool.started += 1
    return 0


cdef int worker_prepare(const skiff_settings* settings) noexcept nogil:
    """With the control lock. After this the next worker_assign cannot fail."""
    return start_next(<int>setting_number(settings, "progress_threads"))


cdef int worker_assign(Endpoint* ep, int wanted_workers) noexcept nogil:
    """Called with the control lock."""
    cdef int result = start_next(wanted_workers)
    if result == 0:
        ep.worker = &pool.workers[pool.assigned % pool.size]
        pool.assigned += 1
    return result


cdef int worker_adopt(Endpoint* ep) noexcept nogil:
    cdef pollfd wait
    ep.transport.arm(ep.link, 0, &wait)
    ep.link_descriptor, ep.polled_events = wait.fd, wait.events
    return poller_add(&(<Worker*>ep.worker).poller, wait.fd, wait.events | EPOLLET, ep)


cdef bint worker_poll_for(Endpoint* ep, uint32_t events) noexcept nogil:
    """False if the system is short of memory."""
    cdef Poller* poller = &(<Worker*>ep.worker).poller
    if events == ep.polled_events:
        return True
    if ep.unpolled_pumps < WORTH_FORGETTING:
        poller_change(poller, ep.link_descriptor, events | EPOLLET, ep)
    elif poller_add(poller, ep.link_descriptor, events | EPOLLET, ep) < 0:
        return False
    ep.polled_events, ep.unpolled_pumps = events, 0
    return True


cdef void worker_note_traffic(Endpoint* ep) noexcept nogil:
    """A socket in an epoll set slows each packet for it, even when no event is asked for."""
    if unlikely(ep.unpolled_pumps < WORTH_FORGETTING and ep.polled_events == 0):
        ep.unpolled_pumps += 1
        if ep.unpolled_pumps == WORTH_FORGETTING:
            worker_forget(ep)


cdef void worker_forget(Endpoint* ep) noexcept nogil:
    poller_remove(&(<Worker*>ep.worker).poller, ep.link_descriptor)


cdef void unlock_and_wake(Worker* worker) noexcept nogil:
    cdef bint sleeping = worker.sleeping
    worker.sleeping = False
    pthread_mutex_unlock(&worker.lock)
    if sleeping:
        eventfd_write(worker.poller.alarm, 1)


cdef void worker_kick(Endpoint* ep) noexcept nogil:
    cdef Worker* worker = <Worker*>ep.worker
    if atomic_swap(&ep.listed, True):
        return
    pthread_mutex_lock(&worker.lock)
    ep.next_listed = worker.kicked
    atomic_set_pointer(&worker.kicked, endpoint_hold(ep))
    unlock_and_wake(worker)


cdef void worker_watch_lapse(Endpoint* ep) noexcept nogil:
    cdef Worker* worker = <Worker*>ep.worker
    if atomic_swap(&ep.lapse.watched, True):
        return
    pthread_mutex_lock(&worker.lock)
    ep.lapse.next, worker.lapsed = worker.lapsed, endpoint_hold(ep)
    unlock_and_wake(worker)


cdef void workers_after_fork() noexcept nogil:
    memset(&pool, 0, sizeof(pool))
