"""Moves an endpoint forward, and passes that duty between waiting callers and its worker.

At any time a caller polls the link, or the worker does, or the link is armed to wake the worker,
or it has lapsed and the worker looks at it by the clock, or the endpoint has a runner.
"""
from libc.errno cimport ECONNRESET, EHOSTDOWN, EINTR
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail, last_error
from pyx.engine.core.blocking cimport pass_again, pass_begin, set_pumper
from pyx.engine.core.endpoint cimport DISCONNECT_REASON_MS
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport AT_STRIPES, INLINE_BUDGET, PATIENT, PUMP_BUDGET, Op
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport control_expect, control_notify, worker_kick
from pyx.engine.initiator.complete cimport complete_ops
from pyx.engine.initiator.issue cimport issue_ops
from pyx.engine.initiator.messages cimport send_credit
from pyx.engine.initiator.rma_offload cimport native_submit
from pyx.engine.link.rx cimport unread_bytes
from pyx.engine.link.tx cimport (
    outflow_flush, outflow_flush_buffer, outflow_is_empty, outflow_is_ready, outflow_set_blocked,
)
from pyx.engine.progress.blocking_thread cimport runner_summon
from pyx.engine.progress.idle_trim cimport rest_note
from pyx.engine.progress.poll_mode cimport lapse_suits
from pyx.engine.progress.thread cimport worker_note_traffic, worker_poll_for, worker_watch_lapse
from pyx.engine.target.dispatch cimport receive_frames
from pyx.engine.target.respond cimport acknowledge, has_fence_to_report, send_answers
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer, atomic_publish, atomic_set
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport pollfd
from pyx.includes.threads cimport futex_wait, now
from pyx.includes.transport_api cimport SKIFF_WAKE_INPUT, SKIFF_WAKE_PASSIVE, SKIFF_WAKE_ROOM

# How long the peer's last frames may take to follow the end of the handshake's socket.
cdef const double DRAIN_TIME = 0.25

cdef enum:
    CATCH_UP_PUMPS = 256  # enough for a ring full of the smallest frames


cdef int fail_peer_gone(Endpoint* ep) noexcept nogil:
    """Records that the peer has gone, and why if its daemon says. Returns -ECONNRESET."""
    cdef double limit = now() + <double>DISCONNECT_REASON_MS / 1000
    cdef const char* or_else = ""
    if ep.pipeline.tx_stripes.error == ECONNRESET or ep.pipeline.rx_stripes.error == ECONNRESET:
        or_else = ", or a firewall has reset one of its streams"
    if ep.conn.workspace[0] == 0:
        return fail(ECONNRESET, "the peer at %s has closed the connection or died%s",
                    ep.conn.peer_address, or_else)
    control_notify()  # so that it watches for the socket's end
    while not ep.error and futex_wait(&ep.conn.parted, 0, limit) == -EINTR:
        pass
    if atomic_get(&ep.conn.parted) and ep.conn.parting[0] != 0:
        return fail(ECONNRESET, "the daemon at %s has closed the connection: %s",
                    ep.conn.peer_address, ep.conn.parting)
    return fail(ECONNRESET, "the daemon at %s has closed the connection or died%s",
                ep.conn.peer_address, or_else)


cdef bint break_off(Endpoint* ep, int64_t result) noexcept nogil:
    if result == -ECONNRESET:
        pumper = set_pumper(ep, max(ep.run.pumper, PATIENT))  # there is no later chance
        atomic_set(&ep.progress.broken, True)
        while not ep.error and receive_frames(ep, PUMP_BUDGET) > 0:
            pass
        set_pumper(ep, pumper)
        complete_ops(ep)
        fail_peer_gone(ep)
    else:
        fail(-result, "the connection to %s failed: %s", ep.conn.peer_address, last_error())
    endpoint_fail(ep, -result)
    return True


cdef int64_t add_our_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    cdef int64_t credits = send_credit(ep)
    cdef int64_t issued = issue_ops(ep, budget) if credits >= 0 else credits
    return issued if issued < 0 else credits + issued


cdef int64_t add_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    """Answers and our own frames take turns, or a peer that keeps reading would starve us."""
    cdef int64_t ours = 0
    if ep.progress.our_turn and outflow_is_ready(ep):
        ep.progress.our_turn = False
        ours = add_our_frames(ep, budget)
    cdef int64_t answers = send_answers(ep) if ours >= 0 else ours
    if answers < 0:
        return answers
    ep.progress.our_turn |= answers > 0 and not outflow_is_ready(ep)
    if ours == 0:
        ours = add_our_frames(ep, budget)
    return ours if ours < 0 else ours + answers


cdef int64_t transmit_once(Endpoint* ep, int64_t budget) noexcept nogil:
    cdef int64_t added = add_frames(ep, budget)
    if added < 0:
        return added
    # Native writes go first: frames that follow them may be waiting in the buffer.
    cdef int64_t sent = native_submit(ep) or outflow_flush(ep, budget)
    if sent < 0:
        return sent
    cdef const void* oldest = ep.initiator.in_flight.head
    complete_ops(ep)
    return added + sent + (oldest != ep.initiator.in_flight.head)


cdef bint transmit(Endpoint* ep, int64_t budget) noexcept nogil:
    cdef int64_t work = 0
    cdef int64_t step = 1
    check_locked(ep)
    outflow_set_blocked(ep, False)
    while step > 0 and not (ep.outflow.blocked or ep.error):
        if work >= budget:
            pass_again(ep)
            break
        step = transmit_once(ep, budget)
        if step < 0:
            return break_off(ep, step)
        work += step
    return work > 0


cdef bint drain(Endpoint* ep) noexcept nogil:
    if atomic_get(&ep.hangup) == EHOSTDOWN:
        fail(EHOSTDOWN, "the peer at %s has not answered within peer_timeout: it is frozen or cut "
             "off", ep.conn.peer_address)
        endpoint_fail(ep, EHOSTDOWN)
        return True
    if ep.progress.drain_until == 0:
        ep.progress.drain_until = now() + DRAIN_TIME
    cdef bint has_all = ep.link.instant or ep.link.driven
    cdef int64_t result = -ECONNRESET if has_all else receive_frames(ep, PUMP_BUDGET)
    if result < 0 or now() > ep.progress.drain_until:
        break_off(ep, result if result < 0 else -ECONNRESET)
    pass_again(ep)
    return True


cdef inline bint has_little_to_transmit(const Endpoint* ep) noexcept nogil:
    """Nothing but the buffer and an acknowledgement, so that most parts need not be asked."""
    cdef const Op* oldest = ep.initiator.in_flight.head
    return likely(ep.ops.queue.head == NULL
                  and ep.target.first_answer == NULL and not has_fence_to_report(ep)
                  and not ep.mailbox.owed and not ep.outflow.blocked and outflow_is_ready(ep)
                  and ep.native.submitted == ep.native.started and not ep.error
                  and (oldest == NULL or oldest.sequence > ep.initiator.requests_answered))


cdef inline bint transmit_little(Endpoint* ep) noexcept nogil:
    cdef int64_t result = 0 if ep.run.runner_is_away else acknowledge(ep)
    if likely(result >= 0) and not outflow_is_empty(ep):
        result = outflow_flush_buffer(ep)
    return break_off(ep, result) if unlikely(result < 0) else result > 0


cdef bint pump(Endpoint* ep, int64_t budget) noexcept nogil:
    """Does a bounded amount of work each way, and says whether there was any."""
    check_locked(ep)
    pass_begin(ep)
    if unlikely(ep.error or ep.link.handle == NULL):
        return False
    if unlikely(atomic_get(&ep.hangup)):
        return drain(ep)
    cdef int64_t received = receive_frames(ep, budget)
    if unlikely(received < 0):
        return break_off(ep, received)
    cdef bint sent = transmit_little(ep) if has_little_to_transmit(ep) else transmit(ep, budget)
    if received > 0 and not ep.error:
        worker_note_traffic(ep)
    return sent or received > 0


cdef void take_in(Endpoint* ep) noexcept nogil:
    """Takes in all that has arrived, for a caller that is about to look without waiting."""
    cdef uint64_t goal = ep.inflow.received + unread_bytes(ep)
    for _ in range(CATCH_UP_PUMPS):
        if (not pump(ep, INLINE_BUDGET if ep.link.instant else PUMP_BUDGET)
                or ep.inflow.received >= goal):
            break


cdef void catch_up(Endpoint* ep) noexcept nogil:
    take_in(ep)
    settle(ep)


cdef bint arm(Endpoint* ep, unsigned wake) noexcept nogil:
    cdef pollfd wait
    if likely(wake == ep.progress.armed and not (wake and ep.link.driven)):
        return False
    atomic_publish(&ep.progress.armed, wake)
    cdef bint already = ep.link.transport.arm(ep.link.handle, wake, &wait) != 0
    if worker_poll_for(ep, wait.events):
        return already
    atomic_publish(&ep.progress.armed, 0)
    return True  # so that the worker polls it, and tries again


cdef void disarm(Endpoint* ep) noexcept nogil:
    if ep.link.handle != NULL:
        arm(ep, 0)


cdef bint is_awaited(const Endpoint* ep) noexcept nogil:
    return (atomic_get(&ep.bell.sleepers) or ep.watch.strict_watchers or ep.mailbox.receives.head
            != NULL or (ep.conn.listener != NULL
                        and (atomic_get(&ep.conn.listener.window_waiters)
                             or atomic_get_pointer(&ep.conn.listener.bell.watchers))))


cdef bint is_observed(const Endpoint* ep) noexcept nogil:
    """Whether a message or a notification must be taken in, or can wait to be asked for."""
    return ep.bell.watchers != NULL or is_awaited(ep)


cdef void note_expectation(Endpoint* ep) noexcept nogil:
    cdef bint expecting = (ep.initiator.in_flight.head != NULL or ep.ops.queue.head != NULL
                           or ep.initiator.peer_fences.head != NULL or ep.mailbox.sends.head != NULL
                           or ep.mailbox.receives.head != NULL or ep.target.peer_lock != NULL
                           or ep.watch.waiting_watchers or atomic_get(&ep.bell.sleepers))
    if unlikely(expecting != ep.progress.expecting):
        atomic_set(&ep.progress.expecting, expecting)
        if expecting:
            control_expect()


cdef bint rearm(Endpoint* ep) noexcept nogil:
    """Arms the link. False means that there is work, and nothing will announce it."""
    note_expectation(ep)
    rest_note(ep)
    # While the stripes are at work, what follows them must stay unread.
    return not ep.run.more and not arm(ep, (SKIFF_WAKE_INPUT if ep.arrival.stage != AT_STRIPES
                                            else 0) | (SKIFF_WAKE_PASSIVE if is_observed(ep) else 0)
                                       | (SKIFF_WAKE_ROOM if ep.outflow.blocked else 0))


cdef bint is_at_rest(Endpoint* ep) noexcept nogil:
    note_expectation(ep)
    return not (ep.progress.expecting or ep.run.more or is_awaited(ep)) and outflow_is_empty(ep)


cdef bint can_wait_for_poster(Endpoint* ep) noexcept nogil:
    note_expectation(ep)
    return not (ep.run.more or ep.outflow.blocked or ep.ops.queue.head != NULL or is_observed(ep))


cdef inline void hand_over(Endpoint* ep, bint in_run) noexcept nogil:
    check_locked(ep)
    if unlikely(ep.error or ep.progress.drivers):
        return
    if unlikely(ep.run.stalls or ep.progress.has_runner):
        runner_summon(ep)
        note_expectation(ep)
        return
    ep.lapse.wanted = (ep.link.handle != NULL and not ep.link.instant
                       and (can_wait_for_poster(ep) if in_run else is_at_rest(ep))
                       and lapse_suits(ep, ep.lapse.returned_at if in_run else now()))
    if unlikely(ep.link.handle == NULL or atomic_get(&ep.wakeup.listed)):
        note_expectation(ep)
        return
    if likely(ep.lapse.wanted):
        ep.lapse.wanted = False
        disarm(ep)
        worker_watch_lapse(ep)
        return
    if rearm(ep):
        return
    if not ep.run.more:
        # A frame has just come. Taking it costs less than waking the worker.
        disarm(ep)
        pump(ep, INLINE_BUDGET)
        if ep.error or (not ep.run.stalls and rearm(ep)):
            return
    worker_kick(ep)


cdef void settle(Endpoint* ep) noexcept nogil:
    """A caller is leaving: makes sure that someone else looks after the endpoint."""
    hand_over(ep, False)


cdef void settle_in_run(Endpoint* ep) noexcept nogil:
    """The same amid posted writes. The link may lapse with those under way, since a worker that
    took their answers would keep the lock from the poster."""
    hand_over(ep, True)


cdef void transmit_and_settle(Endpoint* ep) noexcept nogil:
    transmit(ep, INLINE_BUDGET)
    settle(ep)


cdef public void endpoint_resume(Endpoint* ep, int result) noexcept nogil:
    if result < 0:
        break_off(ep, result)
    else:
        pump(ep, INLINE_BUDGET)
        settle(ep)


cdef void progress_stop(Endpoint* ep) noexcept nogil:
    """The endpoint has ended, and its progress thread is to retire it."""
    atomic_set(&ep.progress.expecting, False)
    worker_kick(ep)
