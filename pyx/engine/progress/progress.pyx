"""Makes one bounded pass of progress on an endpoint, and arranges who makes the next.

At any time one of these holds: a caller polls the link; the progress thread does; the blocking
thread does; the link is armed to wake the progress thread; or it is in poll mode, and the progress
thread checks on it at each tick.
"""
from libc.errno cimport ECONNRESET, EHOSTDOWN, EINTR
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail, last_error
from pyx.engine.core.blocking cimport pass_again, pass_begin, set_progress_mode
from pyx.engine.core.endpoint cimport DISCONNECT_REASON_MS
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport (
    AT_STRIPES, INLINE_BUDGET, MAY_WAIT, PROGRESS_BUDGET, Listener, Op,
)
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport control_notify, control_start_probes, progress_wake
from pyx.engine.initiator.complete cimport complete_ops
from pyx.engine.initiator.issue cimport issue_ops
from pyx.engine.initiator.messages cimport send_credit
from pyx.engine.initiator.rma_offload cimport offload_submit
from pyx.engine.link.rx cimport rx_unread
from pyx.engine.link.tx cimport tx_flush, tx_flush_buffer, tx_is_empty, tx_is_ready, tx_set_blocked
from pyx.engine.progress.blocking_thread cimport blocking_thread_start
from pyx.engine.progress.idle_trim cimport idle_trim_note_traffic
from pyx.engine.progress.poll_mode cimport poll_mode_suits
from pyx.engine.progress.thread cimport poll_mode_enter, progress_thread_set_events
from pyx.engine.target.dispatch cimport receive_frames
from pyx.engine.target.respond cimport acknowledge, has_fence_to_report, send_responses
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer, atomic_publish, atomic_set
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport pollfd
from pyx.includes.threads cimport futex_wait, now
from pyx.includes.transport_api cimport SKIFF_WAKE_INPUT, SKIFF_WAKE_PASSIVE, SKIFF_WAKE_ROOM

# How long the peer's last frames may take to follow the end of the handshake's socket.
cdef const double DRAIN_TIME = 0.25

cdef enum:
    MAX_DRAIN_PASSES = 256  # enough for a ring full of the smallest frames


# When the link fails

cdef int fail_peer_gone(Endpoint* ep) noexcept nogil:
    """Records that the peer has gone, and why if its daemon says. Returns -ECONNRESET."""
    cdef double limit = now() + <double>DISCONNECT_REASON_MS / 1000
    cdef const char* hint = ""
    if ep.pipeline.tx_stripes.error == ECONNRESET or ep.pipeline.rx_stripes.error == ECONNRESET:
        hint = ", or a firewall has reset one of its streams"
    if ep.conn.workspace[0] == 0:
        return fail(ECONNRESET, "the peer at %s has closed the connection or died%s",
                    ep.conn.peer_address, hint)
    control_notify()  # so that it watches for the socket's end
    while not ep.error and futex_wait(&ep.conn.has_disconnect_reason, 0, limit) == -EINTR:
        pass
    if atomic_get(&ep.conn.has_disconnect_reason) and ep.conn.disconnect_reason[0] != 0:
        return fail(ECONNRESET, "the daemon at %s has closed the connection: %s",
                    ep.conn.peer_address, ep.conn.disconnect_reason)
    return fail(ECONNRESET, "the daemon at %s has closed the connection or died%s",
                ep.conn.peer_address, hint)


cdef bint fail_link(Endpoint* ep, int64_t result) noexcept nogil:
    """Ends the endpoint because its link has failed, after receiving what a peer that has gone sent
    first. Returns True, for work done.
    """
    check_locked(ep)
    if result == -ECONNRESET:
        mode = set_progress_mode(ep, max(ep.run.mode, MAY_WAIT))  # there is no later chance
        atomic_set(&ep.progress.broken, True)
        while not ep.error and receive_frames(ep, PROGRESS_BUDGET) > 0:
            pass
        set_progress_mode(ep, mode)
        complete_ops(ep)
        fail_peer_gone(ep)
    else:
        fail(-result, "the connection to %s failed: %s", ep.conn.peer_address, last_error())
    endpoint_fail(ep, -result)
    return True


cdef bint finish_hangup(Endpoint* ep) noexcept nogil:
    """The control thread has found the peer gone. Its last frames get DRAIN_TIME to arrive."""
    if atomic_get(&ep.hangup) == EHOSTDOWN:
        fail(EHOSTDOWN, "the peer at %s has not answered within peer_timeout: it is frozen or cut "
             "off", ep.conn.peer_address)
        endpoint_fail(ep, EHOSTDOWN)
        return True
    if ep.progress.drain_until == 0:
        ep.progress.drain_until = now() + DRAIN_TIME
    cdef bint has_received_all = ep.link.immediate or ep.link.manual_progress
    cdef int64_t result = -ECONNRESET if has_received_all else receive_frames(ep, PROGRESS_BUDGET)
    if result < 0 or now() > ep.progress.drain_until:
        fail_link(ep, result if result < 0 else -ECONNRESET)
    pass_again(ep)
    return True


# One pass

cdef int64_t add_initiator_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    cdef int64_t credits = send_credit(ep)
    cdef int64_t issued = issue_ops(ep, budget) if credits >= 0 else credits
    return issued if issued < 0 else credits + issued


cdef int64_t add_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    """Responses and our own frames take turns, or a peer that keeps reading would starve us."""
    cdef int64_t issued = 0
    if ep.progress.initiator_first and tx_is_ready(ep):
        ep.progress.initiator_first = False
        issued = add_initiator_frames(ep, budget)
    cdef int64_t responses = send_responses(ep) if issued >= 0 else issued
    if responses < 0:
        return responses
    ep.progress.initiator_first |= responses > 0 and not tx_is_ready(ep)
    if issued == 0:
        issued = add_initiator_frames(ep, budget)
    return issued if issued < 0 else issued + responses


cdef int64_t progress_tx_once(Endpoint* ep, int64_t budget) noexcept nogil:
    cdef int64_t added = add_frames(ep, budget)
    if added < 0:
        return added
    # Native writes go first: frames that follow them may be waiting in the buffer.
    cdef int64_t sent = offload_submit(ep) or tx_flush(ep, budget)
    if sent < 0:
        return sent
    cdef const void* oldest = ep.initiator.in_flight.head
    complete_ops(ep)
    return added + sent + (oldest != ep.initiator.in_flight.head)


cdef bint progress_tx(Endpoint* ep, int64_t budget) noexcept nogil:
    """Sends up to about `budget` bytes, and says whether there was any work."""
    cdef int64_t work = 0
    cdef int64_t step = 1
    check_locked(ep)
    tx_set_blocked(ep, False)
    while step > 0 and not (ep.tx.blocked or ep.error):
        if work >= budget:
            pass_again(ep)
            break
        step = progress_tx_once(ep, budget)
        if step < 0:
            return fail_link(ep, step)
        work += step
    return work > 0


cdef inline bint suits_tx_fast(const Endpoint* ep) noexcept nogil:
    """Whether all there is to send is the tx buffer and an acknowledgement."""
    cdef const Op* oldest = ep.initiator.in_flight.head
    return likely(ep.ops.queue.head == NULL
                  and ep.target.first_response == NULL and not has_fence_to_report(ep)
                  and not ep.mailbox.owed and not ep.tx.blocked and tx_is_ready(ep)
                  and ep.offload.submitted == ep.offload.started and not ep.error
                  and (oldest == NULL or oldest.sequence > ep.initiator.requests_confirmed))


cdef inline bint progress_tx_fast(Endpoint* ep) noexcept nogil:
    cdef int64_t result = 0 if ep.run.is_blocking else acknowledge(ep)
    if likely(result >= 0) and not tx_is_empty(ep):
        result = tx_flush_buffer(ep)
    return fail_link(ep, result) if unlikely(result < 0) else result > 0


cdef bint endpoint_progress(Endpoint* ep, int64_t budget) noexcept nogil:
    """Does a bounded amount of work each way, and says whether there was any."""
    check_locked(ep)
    pass_begin(ep)
    if unlikely(ep.error or ep.link.handle == NULL):
        return False
    if unlikely(atomic_get(&ep.hangup)):
        return finish_hangup(ep)
    cdef int64_t received = receive_frames(ep, budget)
    if unlikely(received < 0):
        return fail_link(ep, received)
    cdef bint sent = progress_tx_fast(ep) if suits_tx_fast(ep) else progress_tx(ep, budget)
    return sent or received > 0


cdef void drain_rx(Endpoint* ep) noexcept nogil:
    """Receives all that has arrived, for a caller that is about to check without waiting."""
    cdef uint64_t goal = ep.rx.received + rx_unread(ep)
    for _ in range(MAX_DRAIN_PASSES):
        if (not endpoint_progress(ep, INLINE_BUDGET if ep.link.immediate else PROGRESS_BUDGET)
                or ep.rx.received >= goal):
            break


# Who makes the next pass

cdef bint arm(Endpoint* ep, unsigned wake) noexcept nogil:
    """Asks the link to signal the `wake` events. True means that one is there already."""
    cdef pollfd wait
    if likely(wake == ep.progress.armed and not (wake and ep.link.manual_progress)):
        return False
    atomic_publish(&ep.progress.armed, wake)
    cdef bint is_ready = ep.link.transport.arm(ep.link.handle, wake, &wait) != 0
    progress_thread_set_events(ep, wait.events)
    return is_ready


cdef void disarm(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if ep.link.handle != NULL:
        arm(ep, 0)


cdef bint has_waiter(const Endpoint* ep) noexcept nogil:
    cdef Listener* listener = ep.conn.listener
    return (atomic_get(&ep.waitq.sleepers) or ep.watch.strict_watchers
            or ep.mailbox.receives.head != NULL
            or (listener != NULL and (atomic_get(&listener.window_waiters)
                                      or atomic_get_pointer(&listener.waitq.watchers))))


cdef bint is_observed(const Endpoint* ep) noexcept nogil:
    """Whether a message or a notification must be received now, rather than when asked for."""
    return ep.waitq.watchers != NULL or has_waiter(ep)


cdef void note_expectation(Endpoint* ep) noexcept nogil:
    """Tells the control thread whether anything waits for the peer, so that it sends probes."""
    cdef bint expecting = (ep.initiator.in_flight.head != NULL or ep.ops.queue.head != NULL
                           or ep.initiator.peer_fences.head != NULL or ep.mailbox.sends.head != NULL
                           or ep.mailbox.receives.head != NULL or ep.target.peer_lock != NULL
                           or ep.watch.waiting_watchers or atomic_get(&ep.waitq.sleepers))
    if unlikely(expecting != ep.progress.expecting):
        atomic_set(&ep.progress.expecting, expecting)
        if expecting:
            control_start_probes()


cdef bint rearm(Endpoint* ep) noexcept nogil:
    """Arms the link. False means that there is work, and no event will announce it."""
    check_locked(ep)
    note_expectation(ep)
    idle_trim_note_traffic(ep)
    if ep.run.more:
        return False
    # While the stripes are at work, what follows them must stay unread.
    return not arm(ep, (SKIFF_WAKE_INPUT if ep.rx_frame.stage != AT_STRIPES else 0)
                   | (SKIFF_WAKE_PASSIVE if is_observed(ep) else 0)
                   | (SKIFF_WAKE_ROOM if ep.tx.blocked else 0))


cdef bint is_idle(Endpoint* ep) noexcept nogil:
    note_expectation(ep)
    return not (ep.progress.expecting or ep.run.more or has_waiter(ep)) and tx_is_empty(ep)


cdef bint can_wait_for_next_post(Endpoint* ep) noexcept nogil:
    note_expectation(ep)
    return not (ep.run.more or ep.tx.blocked or ep.ops.queue.head != NULL or is_observed(ep))


cdef inline void release(Endpoint* ep, bint in_run) noexcept nogil:
    check_locked(ep)
    if unlikely(ep.error or ep.progress.polling_callers):
        return
    if unlikely(ep.run.stalls or ep.progress.has_blocking_thread):
        blocking_thread_start(ep)
        note_expectation(ep)
        return
    ep.poll_mode.wanted = (ep.link.handle != NULL and not ep.link.immediate
                           and (can_wait_for_next_post(ep) if in_run else is_idle(ep))
                           and poll_mode_suits(ep, ep.poll_mode.called_at if in_run else now()))
    if unlikely(ep.link.handle == NULL or atomic_get(&ep.wakeup.listed)):
        note_expectation(ep)
        return
    if likely(ep.poll_mode.wanted):
        ep.poll_mode.wanted = False
        disarm(ep)
        poll_mode_enter(ep)
        return
    if not rearm(ep):
        progress_wake(ep)


cdef void release_progress(Endpoint* ep) noexcept nogil:
    """A caller is about to return, so this makes sure that another thread will make progress."""
    release(ep, False)


cdef void release_in_run(Endpoint* ep) noexcept nogil:
    """release_progress amid a run of posted writes. Poll mode may begin with them in flight, since
    a progress thread that took their responses would keep the lock from the caller.
    """
    release(ep, True)


cdef void drain_and_release(Endpoint* ep) noexcept nogil:
    drain_rx(ep)
    release_progress(ep)


cdef void send_and_release(Endpoint* ep) noexcept nogil:
    progress_tx(ep, INLINE_BUDGET)
    release_progress(ep)


cdef public void endpoint_resume(Endpoint* ep, int result) noexcept nogil:
    if result < 0:
        fail_link(ep, result)
    else:
        endpoint_progress(ep, INLINE_BUDGET)
        release_progress(ep)


cdef void progress_stop(Endpoint* ep) noexcept nogil:
    """The endpoint has ended. Wakes its progress thread to retire it."""
    atomic_set(&ep.progress.expecting, False)
    progress_wake(ep)
