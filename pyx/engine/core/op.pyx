"""The life of an op. A queue holds one reference, and whoever is told of its end another."""
from libc.errno cimport ENOMEM
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, strdup

from pyx.base.errors cimport fail_memory, last_error
from pyx.base.system cimport live
from pyx.engine.core.endpoint cimport peer_bytes_add
from pyx.engine.core.references cimport remote_free, window_drop
from pyx.engine.core.types cimport (
    OP_CHARGED, OP_LAST_FRAGMENT, OP_STAGED, OP_URGENT, REPORT_NOTHING, REPORT_TO_FENCE,
    REPORT_TO_POLL, Invocation, Vectored,
)
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wire cimport FRAME_RELEASE
from pyx.fused.kernels.kernel cimport kernel_drop, kernel_hold
from pyx.includes.api cimport SKIFF_ROUND_TRIP
from pyx.includes.atomic cimport atomic_add, atomic_publish
from pyx.includes.likelihood cimport unlikely
from pyx.memory.layout cimport Layout
from pyx.memory.registration_cache cimport cached_range_drop
from pyx.memory.span cimport Span, layout_size


# Memory

cdef void op_adopt(Op* op) noexcept nogil:
    """Gives an op from malloc its first reference."""
    op.references = 1
    atomic_add(&live().requests, 1)


cdef Op* op_clone(const Op* prepared) noexcept nogil:
    """A shallow copy on the heap, which takes over what `prepared` points to."""
    cdef Op* op = <Op*>malloc(sizeof(Op))
    if op != NULL:
        op[0] = prepared[0]
        op_adopt(op)
    return op


cdef void* duplicate(const void* original, size_t size, bint* failed) noexcept nogil:
    cdef void* copy = malloc(size) if original != NULL else NULL
    failed[0] |= copy == NULL and original != NULL
    return memcpy(copy, original, size) if copy != NULL else NULL


cdef Layout* duplicate_layout(const Layout* layout, bint* failed) noexcept nogil:
    return <Layout*>duplicate(layout, layout_size(layout) if layout != NULL else 0, failed)


cdef int op_copy_prepared(Op* copy, const Op* prepared) noexcept nogil:
    """A deep copy of an op that has not started. Discard the copy even if this fails."""
    cdef bint failed = False
    copy[0] = prepared[0]
    if copy.vectored != NULL:
        atomic_add(&copy.vectored.references, 1)
        return 0
    copy.local.layout = duplicate_layout(prepared.local.layout, &failed)
    copy.remote.layout = duplicate_layout(prepared.remote.layout, &failed)
    copy.invocation = <Invocation*>duplicate(prepared.invocation, sizeof(Invocation), &failed)
    if copy.kernel != NULL:
        kernel_hold(copy.kernel)
    return fail_memory() if failed else 0


cdef void vectored_drop(Vectored* vectored) noexcept nogil:
    if atomic_add(&vectored.references, -1) == 0:
        free(vectored.local)
        free(vectored.remote)
        free(vectored.direct)
        free(vectored.windows)
        free(vectored.window_ids)
        free(vectored)


cdef void op_discard(Op* op) noexcept nogil:
    if unlikely(op.flags & OP_STAGED):
        op.local = (<Span*>op.copy)[0]  # the caller's span, whose layout is freed below
    if unlikely(op.vectored != NULL):
        vectored_drop(op.vectored)
    elif unlikely(op.local.layout != NULL or op.remote.layout != NULL or op.invocation != NULL):
        free(op.local.layout)
        free(op.remote.layout)
        free(op.invocation)
    if unlikely(op.kernel != NULL):
        kernel_drop(op.kernel)
    if unlikely(op.event != NULL):
        op.local.device.ops.release_event(op.local.device, op.event)
    if unlikely(op.cached != NULL):
        cached_range_drop(op.cached)
    if unlikely(op.ext != NULL):
        free(op.ext)


cdef void op_release(Op* op) noexcept nogil:
    if atomic_add(&op.references, -1) == 0:
        op_discard(op)
        if unlikely(op.copy != NULL or op.reason != NULL):
            free(op.copy)
            free(op.reason)
        free(op)
        atomic_add(&live().requests, -1)


# Frames of the engine's own

cdef Op* op_new(Endpoint* ep, unsigned kind) noexcept nogil:
    check_locked(ep)
    cdef Op* op = <Op*>calloc(1, sizeof(Op))
    if op == NULL:
        fail_memory()
        endpoint_fail(ep, ENOMEM)
        return NULL
    op.endpoint = ep
    op.kind = kind
    op_adopt(op)
    return op


cdef Op* op_round_trip(Endpoint* ep) noexcept nogil:
    """A fence whose end is not reported. The caller queues it."""
    cdef Op* op = op_new(ep, SKIFF_FENCE)
    if op != NULL:
        op.flags, op.done = SKIFF_ROUND_TRIP, True
    return op


cdef Op* op_enqueue(Endpoint* ep, unsigned kind) noexcept nogil:
    cdef Op* op = op_new(ep, kind)
    if op != NULL:
        op_push(ep, op)
    return op


cdef Op* charge_to_peer(Op* op) noexcept nogil:
    if op != NULL:
        op.flags = OP_CHARGED
        peer_bytes_add(op.endpoint, sizeof(Op))
    return op


cdef Op* op_enqueue_charged(Endpoint* ep, unsigned kind) noexcept nogil:
    """Queues an op that the peer has asked for, and so counts against peer_memory."""
    return charge_to_peer(op_enqueue(ep, kind))


cdef Op* op_enqueue_urgent(Endpoint* ep, unsigned kind) noexcept nogil:
    """The same, but ahead of the queued ops, since they may be waiting for its effect."""
    cdef Op* op = charge_to_peer(op_new(ep, kind))
    if op != NULL:
        op.flags |= OP_URGENT
        op_put_first(ep, op)
    return op


# Order

cdef int op_put_first(Endpoint* ep, Op* op) noexcept nogil:
    """Puts it at the head of the queue. Returns 1, as work done, or -ENOMEM if `op` is NULL."""
    check_locked(ep)
    if op == NULL:
        return -ENOMEM
    op.next, ep.ops.queue.head = ep.ops.queue.head, op
    if op.next == NULL:
        ep.ops.queue.tail = op
    return 1


cdef void op_put_after(Op* earlier, Op* op) noexcept nogil:
    check_locked(op.endpoint)
    op.next, earlier.next = earlier.next, op
    if op.next == NULL:
        op.endpoint.ops.queue.tail = op


cdef bint op_unqueue(Op* op) noexcept nogil:
    check_locked(op.endpoint)
    return queue_remove(&op.endpoint.ops.queue, op)


cdef bint queue_remove(Queue* queue, Op* op) noexcept nogil:
    cdef Op** link = &queue.head
    cdef Op* previous = NULL
    while link[0] != op:
        if link[0] == NULL:
            return False
        previous = link[0]
        link = &previous.next
    link[0] = op.next
    if queue.tail == op:
        queue.tail = previous
    return True


# Ending

cdef void op_fail(Op* op, int result) noexcept nogil:
    """If `result` is the first failure, keeps it for when the op ends. Likewise for the parent."""
    if op.parent != NULL:
        op_fail(op.parent, result)
    if result < 0 and op.result == 0 and not op.done:
        op.result, op.reason = result, strdup(last_error())


cdef void op_report(Op* op, int result) noexcept nogil:
    """Tells the program that the op is done. A cancelled op may still be in flight."""
    cdef Endpoint* ep = op.endpoint
    check_locked(ep)
    if unlikely(op.done or op.report == REPORT_NOTHING):
        return
    if unlikely(result != op.result and op.reason != NULL):
        free(op.reason)
        op.reason = NULL
    op.result = result
    if unlikely(result < 0):
        ep.ops.failed += op.kind != SKIFF_RECV
        atomic_add(&ep.ops.unseen_failures, is_unseen_failure(op))
    atomic_publish(&op.done, True)
    ep.changed = True
    if op.report == REPORT_TO_POLL:
        atomic_add(&op.references, 1)
        queue_push(&ep.ops.completions, op)
        return
    ep.ops.posted -= 1
    if op.report == REPORT_TO_FENCE and ep.ops.silent_error == 0:
        ep.ops.silent_error = -result


cdef void op_finish(Op* op, int result) noexcept nogil:
    """Ends an op that has just left its queue."""
    if unlikely(op.parent != NULL):
        if op.flags & OP_LAST_FRAGMENT:
            op_report(op.parent, result)
        op_release(op.parent)
    if unlikely(op.window != NULL):
        window_drop(op.window)
    if unlikely(op.flags & OP_CHARGED):
        peer_bytes_add(op.endpoint, -sizeof(Op))
    if unlikely(op.kind == FRAME_RELEASE):
        remote_free(op.endpoint, op.target)
    op_report(op, result)
    op_release(op)


cdef void queue_finish(Queue* queue, int result) noexcept nogil:
    while queue.head != NULL:
        op_finish(queue_pop(queue), result)


cdef Op* take_completion(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    ep.ops.posted -= 1
    ep.changed = True
    return queue_pop(&ep.ops.completions)


cdef int take_silent_error(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef int error = ep.ops.silent_error
    ep.ops.silent_error = 0
    return error


cdef void mark_failure_seen(Op* op) noexcept nogil:
    """It needs no lock if the op is done and no other thread can reach it."""
    if op.done and is_unseen_failure(op):
        op.flags |= SKIFF_AWAITED
        atomic_add(&op.endpoint.ops.unseen_failures, -1)
