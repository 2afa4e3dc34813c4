"""Moves an enqueued transfer's ops ahead of those that may be waiting for it to end."""
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_pop, op_push
from pyx.engine.core.types cimport OP_ENQUEUED, Queue, queue_pop, queue_push
from pyx.engine.core.wire cimport FRAME_DEFINE
from pyx.engine.initiator.enqueued_list cimport awaits_enqueued
from pyx.includes.api cimport SKIFF_FENCE
from pyx.memory.memory_ops cimport Device


cdef bint awaits_stream(const Endpoint* ep, const Op* op) noexcept nogil:
    if op.kind == SKIFF_FENCE:
        return op.flags & OP_ENQUEUED and awaits_enqueued(ep, op)
    return op.event != NULL and op.local.device.ops.query_event(<Device*>op.local.device,
                                                                <void*>op.event) == 0


cdef Op* first_waiting(const Endpoint* ep, const Op* first_new) noexcept nogil:
    """A chain or a batch waits as a whole."""
    cdef Op* op = <Op*>ep.ops.queue.head
    cdef Op* first_step = op
    while op != first_new:
        if op.parent == NULL or op.parent != first_step.parent:
            first_step = op
        if awaits_stream(ep, op):
            return first_step
        op = op.next
    return NULL


cdef void overtake_waiting_ops(Endpoint* ep, Op* last_old) noexcept nogil:
    check_locked(ep)
    cdef Op* first_new = last_old.next if last_old != NULL else NULL
    cdef Op* waiting = first_waiting(ep, first_new) if first_new != NULL else NULL
    cdef Queue rest = ep.ops.queue
    cdef Queue overtaken = Queue(NULL, NULL)
    cdef bint is_overtaken = False
    if waiting == NULL:
        return
    while ep.ops.queue.head != NULL:
        op_pop(ep)
    while rest.head != NULL:
        op = queue_pop(&rest)
        is_overtaken = op == waiting or (is_overtaken and op != first_new)
        if is_overtaken and op.kind != FRAME_DEFINE:  # the new ops may call that kernel
            queue_push(&overtaken, op)
        else:
            op_push(ep, op)
    while overtaken.head != NULL:
        op_push(ep, queue_pop(&overtaken))
