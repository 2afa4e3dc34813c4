"""Before an endpoint or its process ends, waits until all that it has posted and sent has landed.

A socket that is closed with unread input discards what it has not delivered, and other links hold
bytes in the process. So only the peer's response proves that something has arrived. The flush
fences, waits for messages that lack credit, fences again, and then flushes the link.
"""
from libc.errno cimport EBADF, ECONNRESET, EINTR, EIO, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport strerror

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport current_generation
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.endpoint cimport CLOSE_GRACE
from pyx.engine.core.failure cimport failure_take
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_push, op_round_trip
from pyx.engine.core.types cimport AT_HEADER, OP_CLOSE_FLUSH, REPORT_NOTHING, Op, Queue
from pyx.engine.core.wire cimport FRAME_FRAGMENT
from pyx.engine.initiator.lock_client cimport lock_holds_back, lock_wait_reason
from pyx.engine.initiator.triggered cimport chains_cancel_for_close
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.progress.wait cimport Condition, wait_until
from pyx.engine.submit.request cimport plain_transfer
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_RECV, SKIFF_UNBOUNDED, skiff_endpoint,
    skiff_post, skiff_request_done, skiff_request_free, skiff_request_wait, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.closing_api cimport (
    CLOSING_BEGINS, CLOSING_DISCONNECTS, CLOSING_FENCES, CLOSING_FLUSHES_LINK, CLOSING_INTERRUPTED,
    CLOSING_PAUSED, CLOSING_SENDS, ClosingStage,
)
from pyx.includes.threads cimport now

cdef const double CHECK_INTERVAL = 0.05  # seconds between checks of the peer's progress


cdef void close_flush_begin(Endpoint* ep) noexcept nogil:
    """Starts a round trip on a link with manual progress, which may still hold our last responses.
    Once the peer has responded, it has them.
    """
    endpoint_lock(ep)
    cdef Op* flush = op_round_trip(ep) if ep.link.manual_progress and not ep.error else NULL
    if flush != NULL:
        flush.flags |= OP_CLOSE_FLUSH
        ep.submit.close_flushes_begun += 1
        op_push(ep, flush)
        send_and_release(ep)
    endpoint_unlock(ep)


cdef bint is_close_flushed(Endpoint* ep, void* unused) noexcept nogil:
    return ep.submit.close_flushes_begun == ep.initiator.close_flushes_ended or ep.error


cdef int close_flush_await(Endpoint* ep, const Closing* closing) noexcept nogil:
    """Waits for that round trip, for CLOSE_GRACE at most."""
    cdef double limit = min(closing.deadline, closing.since + CLOSE_GRACE)
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_close_flushed, NULL, min(limit, closing.pause))
    endpoint_unlock(ep)
    return 0 if result == 0 or now() >= limit else CLOSING_PAUSED


cdef bint is_posted(const Op* op) noexcept nogil:
    """Whether no call is waiting for the op. A blocking call reports its own failure."""
    cdef const Op* whole = op.parent if op.parent != NULL else <Op*>op
    if whole.done:
        return op.kind == FRAME_FRAGMENT and whole.result == 0
    return (whole.report != REPORT_NOTHING and not whole.flags & SKIFF_AWAITED
            and whole.kind not in (SKIFF_FENCE, SKIFF_FENCE_PEER))


cdef bint any_posted(const Queue* queue) noexcept nogil:
    cdef const Op* op = queue.head
    while op != NULL and not is_posted(op):
        op = op.next
    return op != NULL


cdef uint64_t last_posted_message(const Endpoint* ep) noexcept nogil:
    """The number of the last posted message that still waits for credit, or 0."""
    cdef uint64_t number = ep.mailbox.sent
    cdef uint64_t last = 0
    cdef const Op* op = ep.mailbox.sends.head
    while op != NULL:
        number += 1
        last, op = number if is_posted(op) else last, op.next
    return last


cdef int fail_posted(int code, const char* reason) noexcept nogil:
    return fail(code, "a posted transfer failed: %s", reason if reason != NULL else strerror(code))


cdef int check_completions(const Endpoint* ep) noexcept nogil:
    """The first failure that skiff_poll has yet to report."""
    check_locked(ep)
    cdef const Op* op = ep.ops.completions.head
    while op != NULL and (op.result == 0 or op.kind in (SKIFF_RECV, SKIFF_FENCE, SKIFF_FENCE_PEER)):
        op = op.next
    return fail_posted(-op.result, op.reason) if op != NULL else 0


cdef void note_failure(Closing* closing, int result) noexcept nogil:
    if result < 0 and closing.result == 0:
        closing.result = result
        snprintf(closing.reason, sizeof(closing.reason), "%s", last_error())


cdef void enter_stage(Closing* closing, ClosingStage stage) noexcept nogil:
    closing.stage, closing.since = stage, now()


cdef void collect_failures(Endpoint* ep, Closing* closing) noexcept nogil:
    """Records what was lost, and goes on to flush the link. A peer that has closed wanted no more
    messages, so that is no failure in itself.
    """
    endpoint_lock(ep)
    cdef const char* reason = &ep.reason[0] if ep.error else NULL
    if ep.error not in (0, EBADF, ECONNRESET) and (closing.has_posted or closing.has_sent):
        note_failure(closing, fail(ep.error, "%s", ep.reason))
    if closing.was_open:
        note_failure(closing, failure_take(&ep.enqueued_failure))
    if ep.ops.silent_error and closing.was_open:
        note_failure(closing, fail_posted(ep.ops.silent_error, reason))
    if closing.implicit and closing.was_open:
        note_failure(closing, check_completions(ep))
        if closing.has_posted and ep.ops.failed != closing.failures:
            note_failure(closing, fail_posted(ep.error, reason) if ep.error
                         else fail_posted(EIO, "it was refused"))
    endpoint_unlock(ep)
    skiff_request_free(closing.fence)
    closing.fence = NULL
    close_flush_begin(ep)
    enter_stage(closing, CLOSING_FLUSHES_LINK)


cdef void post_fence(Endpoint* ep, Closing* closing) noexcept nogil:
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE, 0, NULL, 0)
    fence.flags = SKIFF_UNBOUNDED | SKIFF_AWAITED
    cdef int result = skiff_post(<skiff_endpoint*>ep, &fence, &closing.fence)
    closing.is_refused = result < 0 and (atomic_get(&ep.error) or atomic_get(&ep.hangup))
    if not closing.is_refused:
        note_failure(closing, result)
    enter_stage(closing, CLOSING_FENCES)


cdef void begin_flush(Endpoint* ep, Closing* closing) noexcept nogil:
    endpoint_lock(ep)
    cdef bint is_up = ep.connected and not ep.error
    closing.was_open, closing.failures = ep.error != EBADF, ep.ops.failed
    closing.last_message = last_posted_message(ep)
    closing.has_posted = (closing.last_message or any_posted(&ep.ops.queue)
                          or ep.enqueued.pending.first != NULL
                          or any_posted(&ep.initiator.in_flight))
    closing.has_sent = (is_up and not ep.link.immediate
                        and ep.initiator.requests_confirmed < ep.mailbox.confirming_request)
    cdef bint has_chains = is_up and chains_cancel_for_close(ep)
    endpoint_unlock(ep)
    if is_up and (closing.has_posted or closing.has_sent or has_chains or not closing.implicit):
        post_fence(ep, closing)
    else:
        collect_failures(ep, closing)


cdef bint is_fenced(Endpoint* ep, void* subject) noexcept nogil:
    """A peer that has hung up may have responded first. The endpoint ends once that is read."""
    cdef const Closing* closing = <Closing*>subject
    return ep.error or (not closing.is_refused and skiff_request_done(closing.fence))


cdef bint are_sends_queued(Endpoint* ep, void* closing) noexcept nogil:
    return (ep.error or ep.mailbox.sent >= (<Closing*>closing).last_message
            or not any_posted(&ep.mailbox.sends))


cdef uint64_t progress_of(const Endpoint* ep, ClosingStage stage) noexcept nogil:
    """A number that changes while what we wait for is moving."""
    cdef const Op* oldest = ep.initiator.in_flight.head
    cdef const Op* waiting = ep.mailbox.sends.head if stage == CLOSING_SENDS else ep.ops.queue.head
    cdef uint64_t total = <size_t>waiting + (waiting.moved if waiting != NULL else 0)
    if oldest != NULL:
        total += oldest.moved + min(ep.tx.flushed, oldest.tx_end)
    if stage == CLOSING_SENDS:
        return total + ep.mailbox.sent
    return (total + ep.initiator.requests_confirmed + <size_t>ep.enqueued.pending.first
            + ep.offload.landed + (ep.tx.flushed if oldest == NULL else 0)
            + (ep.rx_frame.position if ep.rx_frame.stage != AT_HEADER else 0)
            + atomic_get(&ep.pipeline.tx_stripes.moved) + atomic_get(&ep.pipeline.rx_stripes.moved))


cdef int fail_timed_out(const Endpoint* ep, const Closing* closing, double limit) noexcept nogil:
    if closing.is_refused:
        return 0
    if closing.stage == CLOSING_SENDS:
        return fail(ETIMEDOUT, "a posted message still waits for room, since the peer at %s does "
                    "not receive", ep.conn.peer_address)
    if ep.enqueued.pending.first != NULL and ep.enqueued.pending.first.call.is_pending:
        return fail(ETIMEDOUT, "an enqueued transfer still waits for its stream's earlier work")
    if limit < closing.deadline:
        return fail(ETIMEDOUT, "the peer at %s has made no progress within peer_timeout",
                    ep.conn.peer_address)
    return fail(ETIMEDOUT, "timed out waiting for posted transfers; pass a longer timeout, or none")


cdef void end_fence(Endpoint* ep, Closing* closing) noexcept nogil:
    """A fence passes messages that wait for credit, so a second one follows those."""
    cdef int result = skiff_request_wait(closing.fence, 0)
    if not atomic_get(&ep.error) or (ep.has_enqueued and result != -ep.error):
        note_failure(closing, result)
    if closing.last_message and not atomic_get(&ep.error):
        skiff_request_free(closing.fence)
        closing.fence = NULL
        enter_stage(closing, CLOSING_SENDS)
    else:
        collect_failures(ep, closing)


cdef int await_stage(Endpoint* ep, Closing* closing) noexcept nogil:
    """Waits for the fence or the messages. Returns 0, CLOSING_PAUSED or CLOSING_INTERRUPTED."""
    cdef bint sending = closing.stage == CLOSING_SENDS
    cdef Condition is_over = are_sends_queued if sending else is_fenced
    cdef double limit = closing.deadline
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_over, closing,
                                 min(limit, closing.pause, now() + CHECK_INTERVAL))
    cdef uint64_t progress = progress_of(ep, closing.stage)
    cdef bint held_back = lock_holds_back(ep) != NULL
    endpoint_unlock(ep)
    if progress != closing.progress:
        closing.progress, closing.since = progress, now()
    # A live peer may never receive, and a kernel or a chain's wait may never end.
    if limit == INFINITY and (sending or held_back or closing.implicit):
        limit = closing.since + setting_number(ep.settings, "peer_timeout")
    if result < 0 and now() >= limit:
        note_failure(closing, fail(ETIMEDOUT, "%s", lock_wait_reason()) if held_back
                     else fail_timed_out(ep, closing, limit))
        collect_failures(ep, closing)
    elif result < 0:
        return CLOSING_INTERRUPTED if result == -EINTR else now() >= closing.pause
    elif sending:
        closing.last_message = 0
        post_fence(ep, closing)
    else:
        end_fence(ep, closing)
    return 0


cdef int flush_step(Endpoint* ep, Closing* closing) noexcept nogil:
    """Returns 0 once the flush is over, with its result in `closing`. Otherwise call it again."""
    cdef int result = 0
    if closing.stage == CLOSING_BEGINS:
        begin_flush(ep, closing)
    while closing.stage < CLOSING_FLUSHES_LINK and result == 0:
        result = await_stage(ep, closing)
    if closing.stage == CLOSING_FLUSHES_LINK:
        result = close_flush_await(ep, closing)
        if result == 0:
            enter_stage(closing, CLOSING_DISCONNECTS)
    return result


cdef public int skiff_flush_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation():
        return 0
    cdef int result = flush_step(ep, closing)
    return result or (fail(-closing.result, "%s", closing.reason) if closing.result else 0)
