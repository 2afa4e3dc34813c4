"""The target's side: applies the peer's requests to our windows."""
from libc.errno cimport ECONNRESET, EINVAL, ENOMEM, EPROTO, ESTALE
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, strdup, strerror

from pyx.base.errors cimport fail, last_error
from pyx.base.log cimport LOG_WARNING, log_say
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.frame_codec cimport Extras, extras_read, local_length
from pyx.engine.core.op cimport op_owe
from pyx.engine.core.references cimport window_hold
from pyx.engine.core.types cimport AT_EXTRA, AT_STRIPES, AT_TASK, OP_FOR_PEER, Extent, Op
from pyx.engine.core.validate cimport check_request
from pyx.engine.core.window_table cimport catalog_below
from pyx.engine.core.wire cimport (
    FRAME_AFTER_STREAM, FRAME_CALL, FRAME_CHAINED, FRAME_SNAPSHOT, FRAME_STRIPED, MAX_SNAPSHOT,
    MAX_SNAPSHOTS, is_request, wants_reply,
)
from pyx.engine.initiator.rma_copy cimport store_signal
from pyx.engine.link.rx cimport inflow_into
from pyx.engine.pipeline.task cimport task_free, task_new
from pyx.engine.target.apply cimport apply_arriving, apply_atomic, apply_reduction
from pyx.engine.target.kernel_table cimport slot_kernel
from pyx.engine.target.respond cimport queue_answer
from pyx.engine.window.local cimport tombstone_for, window_notify, window_replace
from pyx.fused.kernels.kernel cimport Kernel
from pyx.fused.ops.builtin cimport reduce_start
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_COPY, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_READ,
    SKIFF_REDUCE, SKIFF_SIGNAL, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport ECANCELED
from pyx.memory.span cimport contiguous, span_at


cdef int find_target(Endpoint* ep, const Frame* frame, Pattern* pattern, Window** found,
                     Span* target) noexcept nogil:
    cdef Window* window = <Window*>catalog_below(&ep.windows.local, frame.offset)
    cdef int result = check_request(<Extent*>window, frame, pattern)
    if result < 0:
        return result
    if atomic_get(&window.revoked):
        return fail(ESTALE, "the peer closed the window before the transfer had ended")
    found[0] = window
    target[0] = span_at(&window.start, frame.length, pattern)
    target.base += frame.offset - window.extent.offset
    return 0


cdef int serve_errand(void* endpoint, const skiff_errand* errand) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef bint writing = errand.kind == SKIFF_WRITE
    cdef Frame request = Frame(SKIFF_WRITE if writing else SKIFF_READ, errand.flags & SKIFF_NOTIFY,
                               0, 0, 0, errand.offset, errand.length, 0)
    cdef Window* window = NULL
    cdef Span target = contiguous(NULL, 0)
    cdef int result = find_target(ep, &request, NULL, &window, &target)
    if result < 0 or target.device != NULL:
        return result or -EINVAL
    if writing:
        memcpy(target.base, errand.local, target.length)
    else:
        memcpy(errand.local, target.base, target.length)
    if writing and request.flags & SKIFF_NOTIFY:
        window_notify(ep, window)
    ep.target.served += 1
    return 0


cdef void arrival_fail(Arrival* arrival, int result) noexcept nogil:
    """Keeps the request's first failure, if this is one, for its answer."""
    if result < 0 and not arrival.error:
        arrival.error, arrival.reason = -result, strdup(last_error())


cdef int bind(Endpoint* ep, const Extras* extras) noexcept nogil:
    """Finds the request's window, and makes a task unless it is the host's and simple."""
    cdef Arrival* arrival = &ep.arrival
    cdef const Frame* frame = &arrival.frame
    cdef Kernel* kernel = NULL
    cdef int result = 0
    if frame.kind == SKIFF_FENCE and frame.flags & FRAME_AFTER_STREAM:
        arrival.window = <Window*>catalog_below(&ep.windows.local, frame.offset)
        if arrival.window == NULL:
            return 0
    elif frame.kind < SKIFF_FENCE:
        result = find_target(ep, frame, extras.pattern, &arrival.window, &arrival.target)
        if result < 0 or not (frame.flags & FRAME_CALL
                              or (arrival.target.device != NULL and frame.length > 0)
                              or (frame.kind == SKIFF_WRITE and frame.flags & FRAME_STRIPED)):
            return result
    elif frame.kind != SKIFF_LAUNCH:
        return 0
    if extras.call != NULL:
        result = slot_kernel(ep, extras.call.slot, &kernel)
    result = result or task_new(ep, frame, extras, kernel, arrival.window, &arrival.target,
                                &arrival.task)
    if result == 0:
        arrival.task.extra, arrival.extra = arrival.extra, NULL
    return result


cdef int check_claims(const Endpoint* ep, const Extras* extras) noexcept nogil:
    cdef const Frame* frame = &ep.arrival.frame
    cdef uint64_t length = frame.length
    if extras.call != NULL and frame.kind != SKIFF_LAUNCH:
        length = local_length(length, frame.type, extras.call.local_type)
    if frame.flags & FRAME_SNAPSHOT and (max(frame.length, length) > MAX_SNAPSHOT
                                         or ep.target.snapshots_held + length > MAX_SNAPSHOTS):
        return protocol_error("too much to copy aside")
    if ((frame.flags & FRAME_STRIPED and not ep.link.stripes)
            or (extras.loan != NULL
                and (frame.flags & FRAME_STRIPED or ep.link.transport.shared_word == NULL))):
        return protocol_error("a way of sending that this link lacks")
    return 0


cdef int serve_begin(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef const Frame* frame = &arrival.frame
    cdef Extras extras = Extras(NULL, NULL, NULL, NULL, NULL)
    cdef bint is_service = frame.kind > SKIFF_LAUNCH
    if not is_service and (extras_read(frame, arrival.extra, &extras) < 0
                           or check_claims(ep, &extras) < 0):
        return -EPROTO
    arrival.total.u64 = arrival.length = 0
    arrival.window, arrival.has_replied = NULL, False
    if frame.flags & FRAME_CHAINED and arrival.after_failure:
        arrival_fail(arrival, fail(ECANCELED, "an earlier step of the chain failed"))
    elif not arrival.error:
        arrival_fail(arrival, bind(ep, &extras))
    if frame.kind == SKIFF_WRITE and extras.loan == NULL:
        arrival.length = local_length(frame.length, frame.type,
                                      extras.call.local_type if extras.call != NULL else 0)
    elif (SKIFF_REDUCE <= frame.kind <= SKIFF_COMPARE_SWAP and arrival.task == NULL
          and not arrival.error):
        arrival.length = frame.length  # to walk through
        if frame.kind == SKIFF_REDUCE:
            reduce_start(frame.op, frame.type, &arrival.total)
    cdef bint striped = frame.kind == SKIFF_WRITE and frame.flags & FRAME_STRIPED
    if is_service or arrival.lane != NULL or (
            arrival.task != NULL and (arrival.task.device != NULL or not striped)):
        arrival.stage = AT_TASK
    elif striped:
        arrival.stage = AT_STRIPES
    return 0


cdef int64_t serve_step(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef const Frame* frame = &arrival.frame
    cdef uint64_t left = arrival.length - arrival.position
    if left == 0:
        return 0
    if not arrival.error and atomic_get(&arrival.window.revoked):
        arrival.error = ESTALE
    # it may be endless, and nobody will hear of it
    if frame.kind == SKIFF_REDUCE and ep.progress.broken:
        arrival.error = ECONNRESET
    if frame.kind != SKIFF_WRITE and arrival.error:
        return left
    if frame.kind != SKIFF_WRITE:
        return apply_reduction(ep) if frame.kind == SKIFF_REDUCE else apply_atomic(ep)
    if arrival.error or frame.op == SKIFF_COPY:
        return inflow_into(ep, NULL if arrival.error else &arrival.target, arrival.position, left)
    return apply_arriving(ep)


cdef int serve_end(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef unsigned kind = arrival.frame.kind
    cdef int result = 0
    ep.target.requests_applied += 1
    ep.target.served += 1
    if kind == SKIFF_SIGNAL and not arrival.error and arrival.task == NULL:
        store_signal(arrival.target.base, arrival.frame.value)
    if arrival.error:
        ep.target.refused += 1
        log_say(ep.settings, LOG_WARNING, "a request from %s failed: %s", ep.conn.peer_address,
                arrival.reason if arrival.reason != NULL else strerror(arrival.error))
    if arrival.error or wants_reply(kind):
        result = queue_answer(ep)
    elif kind == SKIFF_WRITE and arrival.frame.flags & SKIFF_NOTIFY:
        window_notify(ep, arrival.window)
    arrival.after_failure, arrival.error = arrival.error != 0, 0
    arrival.unfinished = arrival.lane != NULL
    if arrival.task != NULL or arrival.snapshot != NULL:
        task_free(arrival.task)
        free(arrival.snapshot)
        arrival.task, arrival.snapshot = NULL, NULL
    return result


cdef int take_fence_peer(Endpoint* ep) noexcept nogil:
    """The peer asks to be told, and perhaps signalled, once our own ops have ended."""
    cdef Frame signal = ep.arrival.frame
    cdef Window* window = NULL
    cdef Span target = contiguous(NULL, 0)
    cdef Op* fence = op_owe(ep, SKIFF_FENCE)
    if fence == NULL:
        return -ENOMEM
    fence.flags |= OP_FOR_PEER
    # It must also cover what we issue while earlier reads are being answered, such as the
    # withdrawal of their window. So it waits for the answer in `mark`, and then queues again.
    if signal.length == 0 and ep.target.first_answer != NULL:
        fence.mark = ep.target.last_answer.sequence
    signal.kind = SKIFF_SIGNAL
    if (signal.length > 0 and find_target(ep, &signal, NULL, &window, &target) == 0
            and target.device == NULL):
        fence.window, fence.local = window_hold(window), target
        fence.expected.u64 = signal.value
    return 0


cdef void serve_revoke(Endpoint* ep, Window* window) noexcept nogil:
    """Refuses the peer's further requests. If it has no other way to the memory, it loses its hold.
    A task that still uses the memory has its own. An answer may yet lend the pages to the link."""
    cdef Arrival* arrival = &ep.arrival
    atomic_set(&window.revoked, True)
    if (ep.windows.exposed or ep.target.first_answer != NULL or ep.run.runner_is_away
            or arrival.lane != NULL):
        return
    cdef Window* tombstone = tombstone_for(window)
    if tombstone == NULL:
        return
    if (arrival.stage > AT_EXTRA and is_request(arrival.frame.kind) and arrival.window == window
            and arrival.task == NULL):
        arrival.window = tombstone
        arrival_fail(arrival,
                     fail(ESTALE, "the peer closed the window before the transfer had ended"))
    window_replace(ep, window, tombstone)
