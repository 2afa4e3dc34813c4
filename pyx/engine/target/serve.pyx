"""Serves the peer's requests: checks each against our windows, and applies it."""
from libc.errno cimport ECONNRESET, EINVAL, ENOMEM, EPROTO, ESTALE
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, strdup, strerror

from pyx.base.errors cimport fail, last_error
from pyx.base.log cimport LOG_WARNING, log_write
from pyx.engine.core.blocking cimport blocking_begin, blocking_end, may_block_or_stall, pass_again
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.frame_codec cimport ExtFields, fusion_of, header_ext_read, local_length
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue_charged
from pyx.engine.core.references cimport window_drop, window_hold, window_is_revoked, window_revoke
from pyx.engine.core.tags cimport tag_free
from pyx.engine.core.types cimport (
    AT_HEADER_EXT, AT_STRIPES, AT_TASK, OP_FOR_PEER, PIECE, Op, WindowInfo,
)
from pyx.engine.core.validate cimport check_request, fail_window_closed
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport (
    FRAME_AFTER_STREAM, FRAME_CALL, FRAME_CHAINED, FRAME_SNAPSHOT, FRAME_STRIPED, MAX_SNAPSHOT,
    MAX_SNAPSHOTS, is_request, needs_response,
)
from pyx.engine.initiator.rma_copy cimport store_signal
from pyx.engine.link.rx cimport rx_into, rx_peek, rx_skip
from pyx.engine.pipeline.range_lock cimport find_backing, has_backing, set_range, update_lock_of
from pyx.engine.pipeline.task cimport task_free, task_new
from pyx.engine.target.compound cimport compound_bind
from pyx.engine.target.kernel_table cimport slot_kernel
from pyx.engine.target.notify cimport take_tag
from pyx.engine.target.respond cimport queue_response, respond_before_blocking
from pyx.engine.window.local cimport window_notify, window_replace
from pyx.fused.kernels.kernel cimport Kernel
from pyx.fused.ops.builtin cimport fused_apply, reduce_start, type_size
from pyx.fused.ops.spans cimport spans_fuse, spans_reduce
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_COPY, SKIFF_FENCE, SKIFF_FETCH_ADD, SKIFF_LAUNCH, SKIFF_NOTIFY,
    SKIFF_READ, SKIFF_REDUCE, SKIFF_SIGNAL, SKIFF_SUM, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport ECANCELED
from pyx.memory.layout cimport is_vectored
from pyx.memory.span cimport contiguous, span_at
from pyx.memory.update_lock cimport (
    Claim, Range, claim_start, update_lock_acquire, update_lock_release, update_lock_unless_slow,
)


cdef int find_target(Endpoint* ep, const Frame* frame, Layout* layout, Window** found,
                     Span* target) noexcept nogil:
    """Checks a request, and gives its window and the bytes that it covers."""
    check_locked(ep)
    cdef Window* window = <Window*>window_table_below(&ep.windows.local, frame.offset)
    cdef int result = check_request(<WindowInfo*>window, frame, layout)
    if result < 0:
        return result
    if atomic_get(&window.revoked):
        return fail_window_closed()
    found[0] = window
    target[0] = span_at(&window.start, frame.length, layout)
    target.base += frame.offset - window.info.offset
    return 0


cdef void rx_frame_fail(RxFrame* rx_frame, int result) noexcept nogil:
    """Keeps the request's first failure, if `result` is one, for its response."""
    if result < 0 and not rx_frame.error:
        rx_frame.error, rx_frame.reason = -result, strdup(last_error())


cdef void drop_compound(RxFrame* rx_frame) noexcept nogil:
    if unlikely(rx_frame.compound != NULL):
        window_drop(rx_frame.compound)
        rx_frame.compound = rx_frame.window = NULL


cdef int bind_request(Endpoint* ep, const ExtFields* fields) noexcept nogil:
    """Finds the request's window. It makes a task if a kernel, a device or stripes are involved."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    cdef Kernel* kernel = NULL
    cdef int result = 0
    if frame.kind == SKIFF_FENCE and frame.flags & FRAME_AFTER_STREAM:
        rx_frame.window = <Window*>window_table_below(&ep.windows.local, frame.offset)
        if rx_frame.window == NULL:
            return 0
    elif frame.kind < SKIFF_FENCE:
        if unlikely(is_vectored(fields.layout)):
            result = compound_bind(ep, frame, fields.layout, &rx_frame.compound, &rx_frame.target)
            rx_frame.window = rx_frame.compound
        else:
            result = find_target(ep, frame, fields.layout, &rx_frame.window, &rx_frame.target)
        if result < 0 or not (frame.flags & FRAME_CALL
                              or (rx_frame.target.device != NULL and frame.length > 0)
                              or (frame.kind == SKIFF_WRITE and frame.flags & FRAME_STRIPED)):
            return result
    elif frame.kind != SKIFF_LAUNCH:
        return 0
    if fields.call != NULL:
        result = slot_kernel(ep, fields.call.slot, &kernel)
    result = result or task_new(ep, frame, fields, kernel, rx_frame.window, &rx_frame.target,
                                &rx_frame.task)
    if result == 0:
        rx_frame.task.ext, rx_frame.ext = rx_frame.ext, NULL
    return result


cdef int check_frame_flags(const Endpoint* ep, const ExtFields* fields) noexcept nogil:
    """Refuses a snapshot that is too large, and stripes or IPC on a link that has none."""
    cdef const Frame* frame = &ep.rx_frame.header
    cdef uint64_t length = frame.length
    if fields.call != NULL and frame.kind != SKIFF_LAUNCH:
        length = local_length(length, frame.type, fields.call.local_type)
    if frame.flags & FRAME_SNAPSHOT and (max(frame.length, length) > MAX_SNAPSHOT
                                         or ep.target.snapshots_held + length > MAX_SNAPSHOTS):
        return protocol_error("too large a snapshot")
    if ((frame.flags & FRAME_STRIPED and not ep.link.stripes)
            or (fields.ipc_source != NULL
                and (frame.flags & FRAME_STRIPED or ep.link.transport.shared_word == NULL))):
        return protocol_error("a way of sending that this link lacks")
    return 0


cdef int serve_begin(Endpoint* ep) noexcept nogil:
    """The header and its extension have arrived. Sets the body's length and the next stage."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    cdef ExtFields fields = ExtFields(NULL, NULL, NULL, NULL, NULL)
    cdef bint is_control = frame.kind > SKIFF_LAUNCH
    if not is_control and (header_ext_read(frame, rx_frame.ext, &fields) < 0
                           or check_frame_flags(ep, &fields) < 0):
        return -EPROTO
    rx_frame.value.u64 = rx_frame.length = 0
    rx_frame.window, rx_frame.has_responded = NULL, False
    if frame.flags & FRAME_CHAINED and rx_frame.after_failure:
        rx_frame_fail(rx_frame, fail(ECANCELED, "an earlier step of the chain failed"))
    elif not rx_frame.error:
        rx_frame_fail(rx_frame, bind_request(ep, &fields))
    if frame.kind == SKIFF_WRITE and fields.ipc_source == NULL:
        rx_frame.length = local_length(frame.length, frame.type,
                                       fields.call.local_type if fields.call != NULL else 0)
    elif (SKIFF_REDUCE <= frame.kind <= SKIFF_COMPARE_SWAP and rx_frame.task == NULL
          and not rx_frame.error):
        rx_frame.length = frame.length  # no payload follows: this counts the window's bytes
        if frame.kind == SKIFF_REDUCE:
            reduce_start(frame.op, frame.type, &rx_frame.value)
    cdef bint striped = frame.kind == SKIFF_WRITE and frame.flags & FRAME_STRIPED
    if is_control or rx_frame.queue != NULL or (rx_frame.task != NULL
                                                and (rx_frame.task.device != NULL or not striped)):
        rx_frame.stage = AT_TASK
    elif striped:
        rx_frame.stage = AT_STRIPES
    return 0


cdef int check_cancelled(const void* endpoint) noexcept nogil:
    cdef const Endpoint* ep = <const Endpoint*>endpoint
    return -ESTALE if atomic_get(&ep.error) or window_is_revoked(ep.rx_frame.window) else 0


cdef int await_update_lock(Endpoint* ep, Claim* claim, uint64_t length) noexcept nogil:
    """The blocking thread queues for the lock. If it polled, a run of launches would starve it.
    Returns 1, or 0 to be tried again, or the endpoint's error.
    """
    if not may_block_or_stall(ep) or respond_before_blocking(ep):
        return 0
    blocking_begin(ep)
    find_backing(ep.rx_frame.window)
    set_range(claim.ranges, ep.rx_frame.window, &ep.rx_frame.target, ep.rx_frame.position, length,
              claim.ranges.written)
    update_lock_acquire(update_lock_of(NULL), claim, check_cancelled, ep)
    cdef int result = blocking_end(ep)
    if result < 0 and claim.held:
        update_lock_release(update_lock_of(NULL), claim)
    pass_again(ep)
    return result or claim.held


cdef void update_element(const Frame* frame, const void* expected, char* element,
                         skiff_scalar* old) noexcept nogil:
    """Carries out an atomic."""
    memcpy(old, element, frame.length)
    if frame.kind == SKIFF_FETCH_ADD:
        fused_apply(SKIFF_SUM, frame.type, element, frame.length, <const char*>&frame.value, 1,
                    NULL)
    elif memcmp(element, expected, frame.length) == 0:
        memcpy(element, &frame.value, frame.length)


cdef int64_t update_host_window(Endpoint* ep, uint64_t left) noexcept nogil:
    """Applies the next piece of a fused write, a reduction or an atomic under the update lock. It
    may unlock the endpoint meanwhile. Returns the piece's length: 0 if it must wait.
    """
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    cdef size_t size = type_size(frame.type)
    cdef int64_t length = (rx_peek(ep, size, left) if frame.kind == SKIFF_WRITE
                           else <int64_t>min(left, <uint64_t>PIECE))
    cdef Claim claim
    cdef Range range
    if length <= 0:
        return length
    set_range(&range, rx_frame.window, &rx_frame.target, rx_frame.position, length,
              frame.kind != SKIFF_REDUCE)
    claim_start(&claim, &range, 1, NULL, False)
    # Until its backing is found, a window seems to overlap all others.
    cdef int locked = update_lock_unless_slow(update_lock_of(NULL), &claim,
                                              has_backing(rx_frame.window))
    locked = locked if likely(locked) else await_update_lock(ep, &claim, length)
    if locked <= 0:
        return locked
    cdef uint64_t count = length // size
    if frame.kind == SKIFF_WRITE:
        fusion, source = fusion_of(frame, 0), contiguous(ep.rx.bytes, count * size)
        spans_fuse(NULL, &fusion, &rx_frame.target, rx_frame.position, &source, 0, count)
    elif frame.kind == SKIFF_REDUCE:
        spans_reduce(NULL, frame.op, frame.type, &rx_frame.target, rx_frame.position, count,
                     &rx_frame.value)
    else:
        update_element(frame, rx_frame.ext, rx_frame.target.base, &rx_frame.value)
    update_lock_release(update_lock_of(NULL), &claim)
    if frame.kind == SKIFF_WRITE:
        rx_skip(ep, count * size)
    return count * size


cdef int64_t serve_step(Endpoint* ep) noexcept nogil:
    """Applies the next part of the body, and returns its length: 0 if it must wait."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    cdef uint64_t left = rx_frame.length - rx_frame.position
    if left == 0:
        return 0
    if not rx_frame.error and window_is_revoked(rx_frame.window):
        rx_frame.error = ESTALE
    # A reduction may take very long, and the peer that wanted its result has gone.
    if frame.kind == SKIFF_REDUCE and ep.progress.broken:
        rx_frame.error = ECONNRESET
    if frame.kind == SKIFF_WRITE and (rx_frame.error or frame.op == SKIFF_COPY):
        return rx_into(ep, NULL if rx_frame.error else &rx_frame.target, rx_frame.position, left)
    return <int64_t>left if rx_frame.error else update_host_window(ep, left)


cdef int serve_end(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef unsigned kind = rx_frame.header.kind
    cdef int result = 0
    ep.target.requests_applied += 1
    ep.target.served += 1
    if kind == SKIFF_SIGNAL and not rx_frame.error and rx_frame.task == NULL:
        store_signal(rx_frame.target.base, rx_frame.header.value)
    if rx_frame.error:
        ep.target.refused += 1
        log_write(ep.settings, LOG_WARNING, "a request from %s failed: %s", ep.conn.peer_address,
                  rx_frame.reason if rx_frame.reason != NULL else strerror(rx_frame.error))
    if rx_frame.error or needs_response(kind):
        result = queue_response(ep)
        tag_free(take_tag(ep))
    elif kind == SKIFF_WRITE and rx_frame.header.flags & SKIFF_NOTIFY:
        window_notify(ep, rx_frame.window, take_tag(ep))
    drop_compound(rx_frame)
    rx_frame.after_failure, rx_frame.error = rx_frame.error != 0, 0
    rx_frame.work_queued = rx_frame.queue != NULL
    if rx_frame.task != NULL or rx_frame.snapshot != NULL:
        task_free(rx_frame.task)
        free(rx_frame.snapshot)
        rx_frame.task, rx_frame.snapshot = NULL, NULL
    return result


cdef int serve_inline_request(void* endpoint, const skiff_errand* inline_request) noexcept nogil:
    """The transport calls this while it is polled, for a small copy that bypasses the frames."""
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef bint writing = inline_request.kind == SKIFF_WRITE
    cdef Frame request = Frame(SKIFF_WRITE if writing else SKIFF_READ,
                               inline_request.flags & SKIFF_NOTIFY, 0, 0, 0, inline_request.offset,
                               inline_request.length, 0)
    cdef Window* window = NULL
    cdef Span target = contiguous(NULL, 0)
    cdef int result = find_target(ep, &request, NULL, &window, &target)
    if result < 0 or target.device != NULL:
        return result or -EINVAL
    if writing:
        memcpy(target.base, inline_request.local, target.length)
    else:
        memcpy(inline_request.local, target.base, target.length)
    if writing and request.flags & SKIFF_NOTIFY:
        window_notify(ep, window, NULL)
    ep.target.served += 1
    return 0


cdef int handle_fence_peer(Endpoint* ep) noexcept nogil:
    """The peer asks for a response, and perhaps a signal, once our own ops have ended."""
    cdef Frame signal = ep.rx_frame.header
    cdef Window* window = NULL
    cdef Span target = contiguous(NULL, 0)
    cdef Op* fence = op_enqueue_charged(ep, SKIFF_FENCE)
    if fence == NULL:
        return -ENOMEM
    fence.flags |= OP_FOR_PEER
    # It must also cover what we issue while responding to earlier reads, such as their window's
    # deregistration. So it waits for the response numbered `tx_end`, and then queues again.
    if signal.length == 0 and ep.target.first_response != NULL:
        fence.tx_end = ep.target.last_response.sequence
    signal.kind = SKIFF_SIGNAL
    if (signal.length > 0 and find_target(ep, &signal, NULL, &window, &target) == 0
            and target.device == NULL):
        fence.window, fence.local = window_hold(window), target
        fence.expected.u64 = signal.value
    return 0


cdef void serve_revoke(Endpoint* ep, Window* window) noexcept nogil:
    """Refuses the peer's further requests for the window.

    If the peer has no other way to the memory, a tombstone takes the window's place, and the
    endpoint's hold ends. A task has a hold of its own. A queued response may still send the pages
    without a copy, so the window stays while there is one.
    """
    check_locked(ep)
    cdef RxFrame* rx_frame = &ep.rx_frame
    window_revoke(window)
    if (ep.windows.exposed or ep.target.first_response != NULL or ep.run.is_blocking
            or rx_frame.queue != NULL):
        return
    cdef bint is_serving_it = (rx_frame.stage > AT_HEADER_EXT and is_request(rx_frame.header.kind)
                               and rx_frame.window == window and rx_frame.task == NULL)
    cdef Window* tombstone = window_replace(ep, window)
    if tombstone != NULL and is_serving_it:
        rx_frame.window = tombstone
        rx_frame_fail(rx_frame, fail_window_closed())
