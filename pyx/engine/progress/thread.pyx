"""The progress threads, which make progress on endpoints that no caller is polling.

Each thread polls the endpoints on its list. One that stays idle is armed and leaves the list, and a
thread with an empty list sleeps in epoll_wait.
"""
from libc.math cimport INFINITY

from pyx.base.epoll cimport epoll_set_add, epoll_set_change, epoll_set_remove, epoll_set_start
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.settings.store cimport setting_number
from pyx.base.spin cimport Spinner, spinner_avoid, spinner_may_move, spinner_pause, spinner_reset
from pyx.base.system cimport core_count
from pyx.engine.core.locks cimport (
    check_control_locked, check_locked, endpoint_lock_timed, endpoint_try_lock, endpoint_unlock,
)
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport AT_BODY, PROGRESS_BUDGET, ProgressThread
from pyx.engine.core.upcalls cimport endpoint_retire
from pyx.engine.core.wakeup cimport (
    run_queue_claim, run_queue_join, run_queue_release, run_queue_unlock_and_wake,
)
from pyx.engine.link.link cimport link_trim_buffers
from pyx.engine.progress.blocking_thread cimport blocking_thread_count, blocking_thread_start
from pyx.engine.progress.idle_trim cimport idle_trim_if_due
from pyx.engine.progress.poll_mode cimport POLL_MODE_TICK_MS, poll_mode_tick
from pyx.engine.progress.progress cimport disarm, endpoint_progress, rearm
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
    MAX_THREADS = 64
    MAX_AUTOMATIC_THREADS = 8
    CORES_PER_THREAD = 4
    MAX_EVENTS = 64
    OWN_THREAD_THRESHOLD = 1 << 20  # bytes

# How long a thread may poll its listed endpoints before it checks for the others' events.
cdef const double EPOLL_INTERVAL = 20e-6

# What came of polling an endpoint.
cdef enum Outcome:
    UNLIST
    IDLE
    WORKED

cdef struct Pool:
    int cores
    int size
    int started
    unsigned assigned
    ProgressThread threads[MAX_THREADS]

cdef Pool pool


cdef void add_to_list(ProgressThread* thread, Endpoint* ep, double time) noexcept nogil:
    ep.progress.active_at = time
    ep.progress.next_listed = thread.listed
    thread.listed = ep


cdef void tick_poll_mode(ProgressThread* thread, double time) noexcept nogil:
    """Takes over each endpoint in poll mode whose callers have stopped polling."""
    cdef Endpoint** link = &thread.in_poll_mode
    cdef Endpoint* ep
    thread.ticked_at = time
    pthread_mutex_lock(&thread.queue.lock)
    while link[0] != NULL:
        ep = link[0]
        if poll_mode_tick(ep, time):
            link = &ep.poll_mode.next
            continue
        link[0] = ep.poll_mode.next
        # In this order, since a caller disarms first and then calls poll_mode_enter.
        atomic_set(&ep.poll_mode.watched, False)
        if not atomic_get(&ep.progress.armed) and run_queue_claim(ep):
            atomic_set(&ep.poll_mode.ended, True)
            add_to_list(thread, ep, time)
        else:
            pthread_mutex_unlock(&thread.queue.lock)
            endpoint_drop(ep)
            pthread_mutex_lock(&thread.queue.lock)
    pthread_mutex_unlock(&thread.queue.lock)


cdef void take_events(ProgressThread* thread) noexcept nogil:
    """Lists the endpoints that have events or were woken. It sleeps if there is nothing to poll."""
    cdef epoll_event events[MAX_EVENTS]
    cdef Endpoint* ep
    pthread_mutex_lock(&thread.queue.lock)
    cdef bint sleeping = thread.listed == NULL and thread.queue.woken == NULL
    cdef int timeout = POLL_MODE_TICK_MS if thread.in_poll_mode != NULL else -1
    thread.queue.sleeping = sleeping
    pthread_mutex_unlock(&thread.queue.lock)
    cdef int count = epoll_wait(thread.epoll_set.epoll, events, MAX_EVENTS,
                                timeout if sleeping else 0)
    cdef double time = now()
    cdef int at
    for at in range(count):
        ep = <Endpoint*>events[at].data.ptr
        if ep != NULL and run_queue_claim(ep):
            # A socket also wakes us for a probe, which is no reason to spin.
            add_to_list(thread, endpoint_hold(ep),
                        time if ep.link.immediate or ep.link.manual_progress else 0)
    pthread_mutex_lock(&thread.queue.lock)
    thread.queue.sleeping = False
    ep = thread.queue.woken
    atomic_set_pointer(&thread.queue.woken, NULL)
    pthread_mutex_unlock(&thread.queue.lock)
    while ep != NULL:
        add_to_list(thread, ep, time)
        ep = ep.wakeup.next_woken
    if timeout > 0 and time - thread.ticked_at >= POLL_MODE_TICK_MS * 1e-3:
        tick_poll_mode(thread, time)


cdef inline bint needs_own_thread(const Endpoint* ep) noexcept nogil:
    """Whether a long request shares this thread with other endpoints, while a core is free."""
    return (ep.rx_frame.stage == AT_BODY
            and ep.rx_frame.length - ep.rx_frame.position >= OWN_THREAD_THRESHOLD
            and ep.progress.thread.listed.progress.next_listed != NULL
            and blocking_thread_count() + 1 < pool.cores)


cdef Outcome poll_endpoint(Endpoint* ep, double time) noexcept nogil:
    if unlikely(ep.progress.polling_callers or ep.progress.has_blocking_thread
                or ep.link.handle == NULL):
        return UNLIST
    disarm(ep)
    if unlikely(ep.poll_mode.wanted):
        # Otherwise this thread keeps taking the messages that a busy caller is about to ask for.
        ep.poll_mode.wanted = False
        poll_mode_enter(ep)
        return UNLIST
    cdef bint worked = endpoint_progress(ep, PROGRESS_BUDGET)
    if unlikely(ep.poll_mode.ended):
        ep.poll_mode.ended, ep.poll_mode.busy_calls = False, 0
    if unlikely(ep.run.stalls or needs_own_thread(ep)):
        blocking_thread_start(ep)
        return WORKED if ep.error else UNLIST
    if worked:
        ep.progress.active_at = now()
        return WORKED
    idle_trim_if_due(ep)
    if ((ep.progress.thread.may_spin and time - ep.progress.active_at < ep.progress.spin_time)
            or not rearm(ep)):
        return IDLE
    link_trim_buffers(ep)
    return UNLIST


cdef Outcome try_poll(Endpoint* ep, double time) noexcept nogil:
    """Polls the endpoint if its lock can be had, and retires it if it has ended."""
    if unlikely(not endpoint_try_lock(ep)):
        if ep.progress.thread.may_spin and not atomic_get(&ep.progress.polling_callers):
            return IDLE
        if not endpoint_lock_timed(ep):  # to leave it to a polling caller, or to stop spinning
            return IDLE
    cdef bint ended = ep.error
    cdef bint woken = ep.progress.armed != 0
    cdef Outcome outcome = UNLIST if ended else poll_endpoint(ep, time)
    cdef int waker_core = -1
    if unlikely(woken) and outcome != UNLIST and ep.link.transport.waker_core != NULL:
        waker_core = ep.link.transport.waker_core(ep.link.handle)
    if unlikely(outcome == UNLIST):
        run_queue_release(ep)
        # The control thread's wake-up does nothing while the endpoint is listed.
        if not ended and atomic_get(&ep.hangup) and run_queue_claim(ep):
            endpoint_progress(ep, PROGRESS_BUDGET)
            outcome = WORKED
    endpoint_unlock(ep)
    if unlikely(ended):
        endpoint_retire(ep)
    elif waker_core >= 0:
        spinner_avoid(waker_core)
    return outcome


cdef bint poll_listed(ProgressThread* thread, double time) noexcept nogil:
    cdef Endpoint** link = &thread.listed
    cdef Endpoint* ep
    cdef Outcome outcome
    cdef bint worked = False
    while link[0] != NULL:
        ep = link[0]
        outcome = try_poll(ep, time)
        if unlikely(outcome == UNLIST):
            link[0] = ep.progress.next_listed
            endpoint_drop(ep)
        else:
            link = &ep.progress.next_listed
        worked |= outcome == WORKED
    return worked


cdef void* run_forever(void* argument) noexcept nogil:
    cdef ProgressThread* thread = <ProgressThread*>argument
    cdef Spinner spinner
    cdef double time = 0
    cdef double polled_at = 0
    cdef bint waking
    spinner_may_move()
    spinner_reset(&spinner, INFINITY, time)
    while True:
        waking = thread.listed == NULL
        if waking or time - polled_at > EPOLL_INTERVAL or atomic_get_pointer(&thread.queue.woken):
            take_events(thread)
            time = polled_at = now()
        if poll_listed(thread, time) or waking:
            time = now()
            spinner_reset(&spinner, INFINITY, time)
            thread.may_spin = True
        elif thread.listed != NULL:
            thread.may_spin = spinner_pause(&spinner, time)
            time = now()
    return argument


cdef int progress_thread_prepare(const skiff_settings* settings) noexcept nogil:
    """Starts the next endpoint's thread, so that the next progress_thread_assign cannot fail."""
    check_control_locked()
    cdef int wanted_threads = <int>setting_number(settings, "progress_threads")
    if pool.size == 0:
        pool.cores = core_count()
        pool.size = min(wanted_threads or min(pool.cores // CORES_PER_THREAD,
                                              <int>MAX_AUTOMATIC_THREADS), <int>MAX_THREADS) or 1
    cdef int index = pool.assigned % pool.size
    cdef ProgressThread* thread = &pool.threads[index]
    if index != pool.started:
        return 0
    cdef int result = epoll_set_start(&thread.epoll_set, "skiff-progress", run_forever, thread)
    if result < 0:
        return result
    thread.queue.event_fd = thread.epoll_set.event_fd
    pool.started += 1
    return 0


cdef int progress_thread_assign(Endpoint* ep, const skiff_settings* settings) noexcept nogil:
    cdef int result = progress_thread_prepare(settings)
    if result == 0:
        ep.progress.thread = &pool.threads[pool.assigned % pool.size]
        ep.progress.link_descriptor = -1
        ep.progress.spin_time = setting_number(settings, "spin_time")
        run_queue_join(&ep.progress.thread.queue, ep)
        pool.assigned += 1
    return result


cdef int progress_thread_add_link(Endpoint* ep) noexcept nogil:
    """Adds the descriptor of a link that has just opened to the thread's epoll set."""
    check_locked(ep)
    cdef pollfd wait
    ep.link.transport.arm(ep.link.handle, 0, &wait)
    ep.progress.link_descriptor, ep.progress.polled_events = wait.fd, wait.events
    return epoll_set_add(&ep.progress.thread.epoll_set, wait.fd, wait.events | EPOLLET, ep)


cdef void progress_thread_set_events(Endpoint* ep, uint32_t events) noexcept nogil:
    if events != ep.progress.polled_events:
        epoll_set_change(&ep.progress.thread.epoll_set, ep.progress.link_descriptor,
                         events | EPOLLET, ep)
        ep.progress.polled_events = events


cdef void progress_thread_remove_link(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    epoll_set_remove(&ep.progress.thread.epoll_set, ep.progress.link_descriptor)


cdef void poll_mode_enter(Endpoint* ep) noexcept nogil:
    """Puts an unarmed endpoint on the list that its progress thread checks at each tick."""
    check_locked(ep)
    cdef ProgressThread* thread = ep.progress.thread
    if atomic_swap(&ep.poll_mode.watched, True):
        return
    pthread_mutex_lock(&thread.queue.lock)
    ep.poll_mode.next, thread.in_poll_mode = thread.in_poll_mode, endpoint_hold(ep)
    run_queue_unlock_and_wake(&thread.queue)


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&pool, sizeof(pool))
