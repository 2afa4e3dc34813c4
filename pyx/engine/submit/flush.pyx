"""Before an endpoint or its process ends, waits until all that it has posted and sent has landed.

A socket that is closed with unread input discards what it has not delivered, and other links hold
bytes in the process. So only the peer's answer proves that something has arrived.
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
from pyx.engine.core.locks cimport endpoint_enter, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_push, op_round_trip
from pyx.engine.core.types cimport AT_HEADER, OP_CLOSE_FLUSH, REPORT_NOTHING, Op, Queue
from pyx.engine.core.wire cimport FRAME_FRAGMENT
from pyx.engine.initiator.lock_client cimport lock_explanation, lock_holds_back
from pyx.engine.initiator.triggered cimport chains_cancel_last
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.progress.wait cimport Condition, wait_until
from pyx.engine.submit.request cimport plain_transfer
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_RECV, SKIFF_UNBOUNDED, skiff_endpoint,
    skiff_post, skiff_request, skiff_request_done, skiff_request_free, skiff_request_wait,
    skiff_transfer,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.closing_api cimport (
    CLOSING_BEGINS, CLOSING_DISCONNECTS, CLOSING_FENCES, CLOSING_FLUSHES_LINK, CLOSING_INTERRUPTED,
    CLOSING_PAUSED, CLOSING_SENDS, ClosingStage,
)
from pyx.includes.threads cimport now

cdef const double LOOK_TIME = 0.05  # between looks at the peer's progress


cdef void close_flush_begin(Endpoint* ep) noexcept nogil:
    """A driven link may still hold our last answers. Once the peer replies, it has them."""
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
    cdef double limit = min(closing.deadline, closing.since + CLOSE_GRACE)
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_close_flushed, NULL, min(limit, closing.pause))
    endpoint_unlock(ep)
    return 0 if result == 0 or now() >= limit else CLOSING_PAUSED


cdef public void skiff_request_mark_awaited(skiff_request* request) noexcept nogil:
    cdef Op* op = <Op*>request
    if not atomic_get(&op.done) and endpoint_enter(op.endpoint) == 0:
        if not op.done:
            op.flags |= SKIFF_AWAITED
        endpoint_unlock(op.endpoint)


cdef public bint skiff_request_has_failed(const skiff_request* request) noexcept nogil:
    cdef const Op* op = <const Op*>request
    return op.result < 0 if atomic_get(&op.done) else op.endpoint.generation != current_generation()


cdef bint is_posted(const Op* op) noexcept nogil:
    """Whether the program has left it to us. A blocking call reports its own failure."""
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
    cdef uint64_t number = ep.mailbox.sent
    cdef uint64_t last = 0
    cdef const Op* op = ep.mailbox.sends.head
    while op != NULL:
        number += 1
        last, op = number if is_posted(op) else last, op.next
    return last


cdef int check_completions(const Endpoint* ep) noexcept nogil:
    """The first failure that skiff_poll has yet to report."""
    cdef const Op* op = ep.ops.completions.head
    while op != NULL and (op.result == 0 or op.kind in (SKIFF_RECV, SKIFF_FENCE, SKIFF_FENCE_PEER)):
        op = op.next
    if op == NULL:
        return 0
    return fail(-op.result, "a posted transfer failed: %s",
                op.reason if op.reason != NULL else strerror(-op.result))


cdef void note_failure(Closing* closing, int result) noexcept nogil:
    if result < 0 and closing.result == 0:
        closing.result = result
        snprintf(closing.reason, sizeof(closing.reason), "%s", last_error())


cdef void enter(Closing* closing, ClosingStage stage) noexcept nogil:
    closing.stage, closing.since = stage, now()


cdef void conclude(Endpoint* ep, Closing* closing) noexcept nogil:
    """A peer that has closed wanted no more messages, so that is no failure in itself."""
    endpoint_lock(ep)
    if ep.error not in (0, EBADF, ECONNRESET) and (closing.has_posted or closing.has_sent):
        note_failure(closing, fail(ep.error, "%s", ep.reason))
    if ep.ops.silent_error and closing.was_open:
        note_failure(closing, fail(ep.ops.silent_error, "a posted transfer failed: %s",
                                   &ep.reason[0] if ep.error else strerror(ep.ops.silent_error)))
    if closing.implicit and closing.was_open:
        note_failure(closing, check_completions(ep))
        if closing.has_posted and ep.ops.failed != closing.failures:
            note_failure(closing, fail(ep.error or EIO, "a posted transfer failed: %s",
                                       &ep.reason[0] if ep.error else <char*>"it was refused"))
    endpoint_unlock(ep)
    skiff_request_free(closing.fence)
    closing.fence = NULL
    close_flush_begin(ep)
    enter(closing, CLOSING_FLUSHES_LINK)


cdef void post_fence(Endpoint* ep, Closing* closing) noexcept nogil:
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE, 0, NULL, 0)
    fence.flags = SKIFF_UNBOUNDED | SKIFF_AWAITED
    cdef int result = skiff_post(<skiff_endpoint*>ep, &fence, &closing.fence)
    closing.is_refused = result < 0 and (atomic_get(&ep.error) or atomic_get(&ep.hangup))
    if not closing.is_refused:
        note_failure(closing, result)
    enter(closing, CLOSING_FENCES)


cdef void begin(Endpoint* ep, Closing* closing) noexcept nogil:
    endpoint_lock(ep)
    cdef bint is_up = ep.connected and not ep.error
    closing.was_open, closing.failures = ep.error != EBADF, ep.ops.failed
    closing.last_message = last_posted_message(ep)
    closing.has_posted = (closing.last_message or any_posted(&ep.ops.queue)
                          or any_posted(&ep.initiator.in_flight))
    closing.has_sent = (is_up and not ep.link.immediate
                        and ep.initiator.requests_confirmed < ep.mailbox.confirmed_by)
    cdef bint has_chains = is_up and chains_cancel_last(ep)
    endpoint_unlock(ep)
    if is_up and (closing.has_posted or closing.has_sent or has_chains or not closing.implicit):
        post_fence(ep, closing)
    else:
        conclude(ep, closing)


cdef bint is_fenced(Endpoint* ep, void* subject) noexcept nogil:
    """A peer that has hung up may have answered first, and the endpoint ends when that is read."""
    cdef const Closing* closing = <Closing*>subject
    return ep.error or (not closing.is_refused and skiff_request_done(closing.fence))


cdef bint are_messages_out(Endpoint* ep, void* closing) noexcept nogil:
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
    return (total + ep.initiator.requests_confirmed
            + ep.offload.landed + (ep.tx.flushed if oldest == NULL else 0)
            + (ep.rx_frame.position if ep.rx_frame.stage != AT_HEADER else 0)
            + atomic_get(&ep.pipeline.tx_stripes.moved) + atomic_get(&ep.pipeline.rx_stripes.moved))


cdef int give_up(const Endpoint* ep, const Closing* closing, double limit) noexcept nogil:
    if closing.is_refused:
        return 0
    if closing.stage == CLOSING_SENDS:
        return fail(ETIMEDOUT, "a posted message still waits for room, since the peer at %s does "
                    "not receive", ep.conn.peer_address)
    if limit < closing.deadline:
        return fail(ETIMEDOUT, "the peer at %s has made no progress within peer_timeout",
                    ep.conn.peer_address)
    return fail(ETIMEDOUT, "timed out waiting for posted transfers; pass a longer timeout, or none")


cdef int await_stage(Endpoint* ep, Closing* closing) noexcept nogil:
    cdef bint sending = closing.stage == CLOSING_SENDS
    cdef Condition is_over = are_messages_out if sending else is_fenced
    cdef double limit = closing.deadline
    endpoint_lock(ep)
    cdef int result = wait_until(ep, is_over, closing, min(limit, closing.pause, now() + LOOK_TIME))
    cdef uint64_t progress = progress_of(ep, closing.stage)
    cdef bint held_back = lock_holds_back(ep) != NULL
    endpoint_unlock(ep)
    if progress != closing.progress:
        closing.progress, closing.since = progress, now()
    # A live peer may never receive, and a kernel or a chain's wait may never end.
    if limit == INFINITY and (sending or held_back or closing.implicit):
        limit = closing.since + setting_number(ep.settings, "peer_timeout")
    if result < 0 and now() >= limit:
        note_failure(closing, fail(ETIMEDOUT, "%s", lock_explanation()) if held_back
                     else give_up(ep, closing, limit))
        conclude(ep, closing)
    elif result < 0:
        return CLOSING_INTERRUPTED if result == -EINTR else now() >= closing.pause
    elif sending:
        closing.last_message = 0
        post_fence(ep, closing)
    else:
        end_fence(ep, closing)
    return 0


cdef void end_fence(Endpoint* ep, Closing* closing) noexcept nogil:
    """It passes messages that wait for room, so another follows those."""
    cdef int result = skiff_request_wait(closing.fence, 0)
    if not atomic_get(&ep.error):
        note_failure(closing, result)
    if closing.last_message and not atomic_get(&ep.error):
        skiff_request_free(closing.fence)
        closing.fence = NULL
        enter(closing, CLOSING_SENDS)
    else:
        conclude(ep, closing)


cdef int flush_step(Endpoint* ep, Closing* closing) noexcept nogil:
    """Gives 0 at the end, and leaves the result in `closing`."""
    cdef int result = 0
    if closing.stage == CLOSING_BEGINS:
        begin(ep, closing)
    while closing.stage < CLOSING_FLUSHES_LINK and result == 0:
        result = await_stage(ep, closing)
    if closing.stage == CLOSING_FLUSHES_LINK:
        result = close_flush_await(ep, closing)
        if result == 0:
            enter(closing, CLOSING_DISCONNECTS)
    return result


cdef public int skiff_flush_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation():
        return 0
    cdef int result = flush_step(ep, closing)
    return result or (fail(-closing.result, "%s", closing.reason) if closing.result else 0)
