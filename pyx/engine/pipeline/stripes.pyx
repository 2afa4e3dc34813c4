"""Carries a large payload over several streams at once, with a thread for each.

The threads never wait for each other: each moves its own pieces from start to end, through its own
device queue if they need one. Meanwhile the link's main stream is idle in that direction.
"""
from libc.stdlib cimport free
from libc.string cimport memset, strdup
from posix.uio cimport iovec

from pyx.base.errors cimport fail, last_error
from pyx.engine.core.blocking cimport pool_thread_done, pool_thread_start
from pyx.engine.core.endpoint cimport fail_cancelled
from pyx.engine.core.locks cimport check_locked, endpoint_lock
from pyx.engine.core.types cimport PIECE
from pyx.engine.core.upcalls cimport endpoint_resume
from pyx.engine.core.wire cimport STRIPE_PIECE
from pyx.engine.pipeline.staging cimport bounce_of, piece_apply, piece_fetch, piece_store
from pyx.engine.pipeline.task cimport task_check_open
from pyx.fused.kernels.kernel cimport Kernel, kernel_prepare
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace, atomic_set
from pyx.includes.linux cimport POLLRDHUP, poll, pollfd, sched_yield
from pyx.includes.transport_api cimport (
    SKIFF_MAX_PIECES, SKIFF_MAX_STRIPES, SKIFF_SEND_ALL_STABLE, SKIFF_SEND_STABLE, SKIFF_WAKE_INPUT,
    SKIFF_WAKE_ROOM,
)
from pyx.memory.device_queue cimport (
    DeviceQueue, device_queue_finish, device_queue_get, device_queue_put,
)
from pyx.memory.span cimport contiguous, span_has_small_blocks, span_is_staged, span_pieces

cdef enum:
    POLL_MILLISECONDS = 100  # how often a waiting thread checks `stopped`

cdef struct StripeThread:
    Striping* striping
    void* stripe
    DeviceQueue* queue
    bint staged  # the bytes pass through the queue's bounce buffer


# A stripe's thread, without the lock

cdef inline void span_leave(Striping* striping) noexcept nogil:
    atomic_add(&striping.span_users, -1)


cdef bint span_enter(Striping* striping) noexcept nogil:
    """Whether the span may be used. If so, call span_leave afterwards."""
    atomic_add(&striping.span_users, 1)
    if not atomic_get(&striping.span_revoked):
        return True
    span_leave(striping)
    return False


cdef void note_failure(Striping* striping, int result) noexcept nogil:
    if result < 0:
        atomic_set(&striping.span_revoked, True)
        if atomic_replace(&striping.error, 0, -result):
            striping.reason = strdup(last_error())


cdef ssize_t move_some(StripeThread* thread, const Span* span, uint64_t position,
                       uint64_t length) noexcept nogil:
    cdef const Endpoint* ep = thread.striping.endpoint
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef int count = span_pieces(span, position, &length, pieces, SKIFF_MAX_PIECES)
    if not thread.striping.sending:
        return ep.link.stripe_transport.recv(thread.stripe, pieces, count)
    # A bounce buffer is soon filled again, so only the span itself can be sent zero-copy.
    cdef bint stable = thread.striping.zero_copy and span == &thread.striping.span
    cdef unsigned flags = SKIFF_SEND_STABLE if count == 1 else SKIFF_SEND_ALL_STABLE
    return ep.link.stripe_transport.send(thread.stripe, pieces, count, flags if stable else 0)


cdef int move_piece(StripeThread* thread, uint64_t position, uint64_t length) noexcept nogil:
    """Moves it between the stripe and the span or bounce buffer. A failure here ends the link."""
    cdef Striping* striping = thread.striping
    cdef Span bounce = contiguous(bounce_of(thread.queue), length)
    cdef pollfd wait
    cdef unsigned wake = SKIFF_WAKE_ROOM if striping.sending else SKIFF_WAKE_INPUT
    cdef uint64_t done = 0
    cdef ssize_t moved
    while done < length:
        if not thread.staged and span_enter(striping):
            moved = move_some(thread, &striping.span, position + done, length - done)
            span_leave(striping)
        elif atomic_get(&striping.stopped) or (striping.sending
                                               and atomic_get(&striping.span_revoked)):
            # A bounce buffer that was not filled still has the bytes of its last user.
            return fail_cancelled()
        else:
            moved = move_some(thread, &bounce, done, length - done)
        if moved < 0:
            return moved
        if moved == 0:
            striping.endpoint.link.stripe_transport.arm(thread.stripe, wake, &wait)
            atomic_add(&striping.waiting, 1)
            poll(&wait, 1, POLL_MILLISECONDS)
            atomic_add(&striping.waiting, -1)
        atomic_add(&striping.moved, moved)
        done += moved
    return 0


cdef int send_piece(StripeThread* thread, uint64_t position, uint64_t length) noexcept nogil:
    cdef int result = 0
    if thread.staged and span_enter(thread.striping):
        result = piece_fetch(thread.queue, &thread.striping.span, position, length)
        span_leave(thread.striping)
    return result or move_piece(thread, position, length)


cdef int deliver_piece(StripeThread* thread, uint64_t position, uint64_t length) noexcept nogil:
    """Takes a piece that has arrived from the bounce buffer to the span."""
    if thread.striping.task != NULL:
        return piece_apply(thread.queue, thread.striping.task, position, length)
    return (piece_store(thread.queue, &thread.striping.span, position, length)
            or device_queue_finish(thread.queue))


cdef int receive_piece(StripeThread* thread, uint64_t position, uint64_t length) noexcept nogil:
    """After a failure that is not the link's, the rest is received and dropped."""
    cdef Striping* striping = thread.striping
    if striping.task != NULL:
        note_failure(striping, task_check_open(striping.task))
    cdef int result = move_piece(thread, position, length)
    if result == 0 and thread.staged and span_enter(striping):
        note_failure(striping, deliver_piece(thread, position, length))
        span_leave(striping)
    return result


cdef int move_own_pieces(StripeThread* thread, int index) noexcept nogil:
    cdef Striping* striping = thread.striping
    cdef uint64_t position = <uint64_t>index * STRIPE_PIECE
    cdef uint64_t length
    # A device is best given much at a time, and a core what stays in its cache.
    cdef bint is_staged_on_host = thread.staged and striping.span.device == NULL
    cdef uint64_t step = <int>PIECE if is_staged_on_host else <int>STRIPE_PIECE
    cdef int result = device_queue_get(striping.span.device, striping.endpoint.settings,
                                       &thread.queue)
    if result < 0:
        return result
    if striping.task != NULL and striping.task.kernel != NULL:
        note_failure(striping, kernel_prepare(<Kernel*>striping.task.kernel, thread.queue))
    while position < striping.length and result == 0:
        length = min(striping.length - position, step)
        result = (send_piece(thread, position, length) if striping.sending
                  else receive_piece(thread, position, length))
        position += step
        if position % STRIPE_PIECE == 0:
            position += <uint64_t>(striping.endpoint.link.stripes - 1) * STRIPE_PIECE
    note_failure(striping, device_queue_finish(thread.queue))
    device_queue_put(thread.queue)
    return result


cdef void stripe_main(void* context, int index) noexcept nogil:
    cdef Striping* striping = <Striping*>context
    cdef Endpoint* ep = striping.endpoint
    cdef void* stripe = ep.link.transport.stripe(ep.link.handle, index)
    cdef StripeThread thread = StripeThread(
        striping, stripe, NULL, span_is_staged(&striping.span) or not striping.is_direct)
    cdef int result = move_own_pieces(&thread, index)
    note_failure(striping, result)  # so that a partial payload never counts as complete
    endpoint_lock(ep)
    striping.threads -= 1
    if result < 0 or striping.threads == 0:
        endpoint_resume(ep, result)
    pool_thread_done(ep)


# With the endpoint locked

cdef bint stripes_are_intact(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef pollfd waits[SKIFF_MAX_STRIPES]
    cdef int at
    if ep.link.stripe_transport == ep.link.transport:  # a plug-in's own, which need not be sockets
        return True
    for at in range(ep.link.stripes):
        ep.link.stripe_transport.arm(ep.link.transport.stripe(ep.link.handle, at), 0, &waits[at])
        waits[at].events = POLLRDHUP
    return poll(waits, ep.link.stripes, 0) <= 0


cdef int start_threads(Endpoint* ep, Striping* striping, const Span* span, const Task* task,
                       uint64_t length, bint is_user_buffer, bint zero_copy) noexcept nogil:
    check_locked(ep)
    cdef int result = 0
    free(striping.reason)
    memset(striping, 0, sizeof(Striping))
    striping.endpoint, striping.sending = ep, striping == &ep.pipeline.tx_stripes
    striping.active, striping.length, striping.task = True, length, task
    striping.is_user_buffer, striping.zero_copy = is_user_buffer, zero_copy
    striping.span_revoked = span == NULL
    if span != NULL:
        striping.span = span[0]
        striping.is_direct = not span_has_small_blocks(span) and (task == NULL or task.plain)
    ep.pipeline.striped_payloads += 1
    while (striping.threads < ep.link.stripes and <uint64_t>striping.threads * STRIPE_PIECE < length
           and result == 0):
        result = pool_thread_start(ep, stripe_main, striping, striping.threads)
        striping.threads += result == 0
    return result


cdef int stripes_send(Endpoint* ep, const Span* payload, bint is_user_buffer,
                      bint zero_copy) noexcept nogil:
    return start_threads(ep, &ep.pipeline.tx_stripes, payload, NULL, payload.length, is_user_buffer,
                         zero_copy)


cdef int stripes_receive(Endpoint* ep, const Span* target, const Task* task) noexcept nogil:
    return start_threads(ep, &ep.pipeline.rx_stripes, target, task, ep.rx_frame.length,
                         task == NULL, False)


cdef int stripes_collect(Striping* striping) noexcept nogil:
    check_locked(striping.endpoint)
    if striping.threads > 0:
        return 0
    striping.active = False
    if striping.error:
        return fail(striping.error, "%s", striping.reason if striping.reason != NULL else <char*>"")
    return 1


cdef void stripes_revoke_span(Striping* striping) noexcept nogil:
    atomic_set(&striping.span_revoked, True)
    # A window's piece may wait on a kernel for ever. The window is held, so we need not wait too.
    while atomic_get(&striping.span_users) and striping.is_user_buffer:
        sched_yield()


cdef void stripes_stop(Striping* striping) noexcept nogil:
    if striping.active:
        atomic_set(&striping.stopped, True)
        stripes_revoke_span(striping)


cdef void stripes_clear(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    free(ep.pipeline.tx_stripes.reason)
    free(ep.pipeline.rx_stripes.reason)
