from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport REPORT_TO_OWNER, Endpoint, Op, Queue, queue_pop, queue_push
from pyx.includes.api cimport SKIFF_AWAITED, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_RECV
from pyx.includes.linux cimport ECANCELED

# An op's memory. These need no lock. op_discard frees what the op points to, and op_release drops a
# reference.
cdef extern void op_adopt(Op* op) noexcept nogil
cdef extern Op* op_clone(const Op* prepared) noexcept nogil
cdef extern int op_copy_prepared(Op* copy, const Op* prepared) noexcept nogil
cdef extern void op_discard(Op* op) noexcept nogil
cdef extern void op_release(Op* op) noexcept nogil

# The rest need the endpoint's lock, unless they say otherwise. These create an op for a frame of
# the engine's own. Without memory they fail the endpoint, and return NULL.
cdef extern Op* op_new(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_round_trip(Endpoint* ep) noexcept nogil
cdef extern Op* op_enqueue(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_enqueue_charged(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_enqueue_urgent(Endpoint* ep, unsigned kind) noexcept nogil

# These change a queue's order. The last two return whether the op was in the queue.
cdef extern int op_put_first(Endpoint* ep, Op* op) noexcept nogil
cdef extern void op_put_after(Op* earlier, Op* op) noexcept nogil
cdef extern bint op_unqueue(Op* op) noexcept nogil
cdef extern bint queue_remove(Queue* queue, Op* op) noexcept nogil

# These end ops. `result` is 0 or a negative errno value.
cdef extern void op_fail(Op* op, int result) noexcept nogil
cdef extern void op_report(Op* op, int result) noexcept nogil
cdef extern void op_finish(Op* op, int result) noexcept nogil
cdef extern void queue_finish(Queue* queue, int result) noexcept nogil

cdef extern Op* take_completion(Endpoint* ep) noexcept nogil
cdef extern int take_silent_error(Endpoint* ep) noexcept nogil
cdef extern void mark_failure_seen(Op* op) noexcept nogil


cdef inline bint is_unseen_failure(const Op* op) noexcept nogil:
    """Whether an op that is done counts in the endpoint's `unseen_failures`."""
    return (op.result < 0 and op.result != -ECANCELED
            and op.report == REPORT_TO_OWNER and not op.flags & SKIFF_AWAITED
            and op.kind not in (SKIFF_RECV, SKIFF_FENCE, SKIFF_FENCE_PEER))


cdef inline void op_push(Endpoint* ep, Op* op) noexcept nogil:
    """Queues it behind all that have yet to start."""
    check_locked(ep)
    queue_push(&ep.ops.queue, op)


cdef inline Op* op_pop(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    return queue_pop(&ep.ops.queue)


cdef inline void op_count_posted(Endpoint* ep) noexcept nogil:
    """An op counts against queue_depth until the program has been told of its end."""
    ep.ops.posted += 1
