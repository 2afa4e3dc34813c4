"""The background threads that move endpoints forward while no caller does.

A worker polls the endpoints on its list. One that stays idle is armed and leaves the list, and a
worker with an empty list sleeps.
"""
from libc.math cimport INFINITY

from pyx.base.epoll cimport Poller, poller_add, poller_change, poller_remove, poller_start
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.settings.store cimport setting_number
from pyx.base.spin cimport Spinner, spinner_avoid, spinner_may_move, spinner_pause, spinner_reset
from pyx.base.system cimport core_count
from pyx.engine.core.locks cimport (
    check_control_locked, endpoint_lock_soon, endpoint_try_lock, endpoint_unlock,
)
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport PUMP_BUDGET, Worker
from pyx.engine.core.upcalls cimport endpoint_retire
from pyx.engine.core.wakeup cimport (
    run_queue_claim, run_queue_join, run_queue_release, run_queue_unlock_and_wake,
)
from pyx.engine.progress.blocking_thread cimport runner_summon
from pyx.engine.progress.idle_trim cimport rest_if_due, trim_buffers
from pyx.engine.progress.poll_mode cimport LAPSE_MILLISECONDS, lapse_goes_on, lapse_judge
from pyx.engine.progress.progress cimport disarm, pump, rearm
from pyx.includes.atomic cimport (
    atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer, atomic_swap,
)
from pyx.includes.likelihood cimport unlikely
from pyx.includes.linux cimport (
    EPOLLET, epoll_event, epoll_wait, pollfd, pthread_mutex_lock, pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now

cdef enum:
    MAX_WORKERS = 64
    MAX_AUTOMATIC_WORKERS = 8
    CORES_PER_WORKER = 4
    MAX_EVENTS = 64
    WORTH_FORGETTING = 32

# How long the listed endpoints may keep a worker from looking at the others.
cdef const double EPOLL_INTERVAL = 20e-6

cdef struct Pool:
    int size
    int started
    unsigned assigned
    Worker workers[MAX_WORKERS]

cdef Pool pool


cdef void enlist(Worker* worker, Endpoint* ep, double time) noexcept nogil:
    ep.progress.active_at = time
    ep.progress.next_listed = worker.listed
    worker.listed = ep


cdef void look_at_lapsed(Worker* worker, double time) noexcept nogil:
    cdef Endpoint** link = &worker.lapsed
    cdef Endpoint* ep
    worker.looked_at = time
    pthread_mutex_lock(&worker.queue.lock)
    while link[0] != NULL:
        ep = link[0]
        if lapse_goes_on(ep, time):
            link = &ep.lapse.next
            continue
        link[0] = ep.lapse.next
        # In this order, since a caller disarms first and then asks to be watched.
        atomic_set(&ep.lapse.watched, False)
        if not atomic_get(&ep.progress.armed) and run_queue_claim(ep):
            atomic_set(&ep.lapse.ended, True)
            enlist(worker, ep, time)
        else:
            pthread_mutex_unlock(&worker.queue.lock)
            endpoint_drop(ep)
            pthread_mutex_lock(&worker.queue.lock)
    pthread_mutex_unlock(&worker.queue.lock)


cdef void take_events(Worker* worker) noexcept nogil:
    cdef epoll_event events[MAX_EVENTS]
    cdef Endpoint* ep
    pthread_mutex_lock(&worker.queue.lock)
    cdef bint sleeping = worker.listed == NULL and worker.queue.kicked == NULL
    cdef int timeout = LAPSE_MILLISECONDS if worker.lapsed != NULL else -1
    worker.queue.sleeping = sleeping
    pthread_mutex_unlock(&worker.queue.lock)
    cdef int count = epoll_wait(worker.poller.epoll, events, MAX_EVENTS, timeout if sleeping else 0)
    cdef double time = now()
    cdef int at
    for at in range(count):
        ep = <Endpoint*>events[at].data.ptr
        if ep != NULL and run_queue_claim(ep):
            # A stream also wakes us for a probe, which is no reason to spin.
            enlist(worker, endpoint_hold(ep), time if ep.link.instant or ep.link.driven else 0)
    pthread_mutex_lock(&worker.queue.lock)
    worker.queue.sleeping = False
    ep = worker.queue.kicked
    atomic_set_pointer(&worker.queue.kicked, NULL)
    pthread_mutex_unlock(&worker.queue.lock)
    while ep != NULL:
        enlist(worker, ep, time)
        ep = ep.wakeup.next_kicked
    if timeout > 0 and time - worker.looked_at >= LAPSE_MILLISECONDS * 1e-3:
        look_at_lapsed(worker, time)


cdef enum Visit:
    LEAVES
    IDLES
    WORKED


cdef Visit tend(Endpoint* ep, double time) noexcept nogil:
    if unlikely(ep.progress.drivers or ep.progress.has_runner or ep.link.handle == NULL):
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
    if unlikely(ep.run.stalls):
        runner_summon(ep)
        return WORKED if ep.error else LEAVES
    if worked:
        ep.progress.active_at = now()
        return WORKED
    rest_if_due(ep)
    if ((ep.progress.worker.may_spin and time - ep.progress.active_at < ep.progress.spin_time)
            or not rearm(ep)):
        return IDLES
    trim_buffers(ep)
    return LEAVES


cdef Visit visit(Endpoint* ep, double time) noexcept nogil:
    if unlikely(not endpoint_try_lock(ep)):
        if ep.progress.worker.may_spin and not atomic_get(&ep.progress.drivers):
            return IDLES
        if not endpoint_lock_soon(ep):  # to leave it to its driver, or to stop spinning
            return IDLES
    cdef bint ended = ep.error
    cdef bint woken = ep.progress.armed != 0
    cdef Visit outcome = LEAVES if ended else tend(ep, time)
    cdef int waker_core = -1
    if unlikely(woken) and outcome != LEAVES and ep.link.transport.waker_core != NULL:
        waker_core = ep.link.transport.waker_core(ep.link.handle)
    if unlikely(outcome == LEAVES):
        run_queue_release(ep)
        # The control thread's kick does nothing while the endpoint is listed.
        if not ended and atomic_get(&ep.hangup) and run_queue_claim(ep):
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
    cdef Visit outcome
    cdef bint worked = False
    while link[0] != NULL:
        ep = link[0]
        outcome = visit(ep, time)
        if unlikely(outcome == LEAVES):
            link[0] = ep.progress.next_listed
            endpoint_drop(ep)
        else:
            link = &ep.progress.next_listed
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
        if waking or time - polled_at > EPOLL_INTERVAL or atomic_get_pointer(&worker.queue.kicked):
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
        worker.queue.alarm = worker.poller.alarm
        pool.started += 1
    return 0


cdef int worker_prepare(const skiff_settings* settings) noexcept nogil:
    """After this the next worker_assign cannot fail."""
    check_control_locked()
    return start_next(<int>setting_number(settings, "progress_threads"))


cdef int worker_assign(Endpoint* ep, const skiff_settings* settings) noexcept nogil:
    cdef int result = worker_prepare(settings)
    if result == 0:
        ep.progress.worker = &pool.workers[pool.assigned % pool.size]
        ep.progress.link_descriptor, ep.progress.spin_time = -1, setting_number(settings,
                                                                                "spin_time")
        run_queue_join(&ep.progress.worker.queue, ep)
        pool.assigned += 1
    return result


cdef int worker_adopt(Endpoint* ep) noexcept nogil:
    cdef pollfd wait
    ep.link.transport.arm(ep.link.handle, 0, &wait)
    ep.progress.link_descriptor, ep.progress.polled_events = wait.fd, wait.events
    return poller_add(&ep.progress.worker.poller, wait.fd, wait.events | EPOLLET, ep)


cdef bint worker_poll_for(Endpoint* ep, uint32_t events) noexcept nogil:
    """False if the system is short of memory."""
    cdef Poller* poller = &ep.progress.worker.poller
    if events == ep.progress.polled_events:
        return True
    if ep.progress.unpolled_pumps < WORTH_FORGETTING:
        poller_change(poller, ep.progress.link_descriptor, events | EPOLLET, ep)
    elif poller_add(poller, ep.progress.link_descriptor, events | EPOLLET, ep) < 0:
        return False
    ep.progress.polled_events, ep.progress.unpolled_pumps = events, 0
    return True


cdef void worker_note_traffic(Endpoint* ep) noexcept nogil:
    """A socket in an epoll set slows each packet for it, even when no event is asked for."""
    if unlikely(ep.progress.unpolled_pumps < WORTH_FORGETTING and ep.progress.polled_events == 0):
        ep.progress.unpolled_pumps += 1
        if ep.progress.unpolled_pumps == WORTH_FORGETTING:
            worker_forget(ep)


cdef void worker_forget(Endpoint* ep) noexcept nogil:
    poller_remove(&ep.progress.worker.poller, ep.progress.link_descriptor)


cdef void worker_watch_lapse(Endpoint* ep) noexcept nogil:
    cdef Worker* worker = ep.progress.worker
    if atomic_swap(&ep.lapse.watched, True):
        return
    pthread_mutex_lock(&worker.queue.lock)
    ep.lapse.next, worker.lapsed = worker.lapsed, endpoint_hold(ep)
    run_queue_unlock_and_wake(&worker.queue)


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&pool, sizeof(pool))
