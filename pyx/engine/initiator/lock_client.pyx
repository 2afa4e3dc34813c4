"""The initiator's side of window locks. target/lock_server.pyx says what they are for.

An op that waits for a lock stays at the head of our queue. If the target held it back instead, it
could take no other frame from us, such as a response that its triggered chain is waiting for.
"""
from libc.errno cimport EINVAL, ENOMEM
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_fail, op_new, op_put_after, op_put_first
from pyx.engine.core.types cimport OP_LOCKS, OP_PART, OP_STEP, RemoteWindow
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport FRAME_LOCK, FRAME_UNLOCK, MAX_LOCKED
from pyx.engine.initiator.frames cimport op_skip
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_CONST, SKIFF_FETCH_ADD, SKIFF_NOTIFY, SKIFF_POINTER, SKIFF_SIGNAL,
    SKIFF_WRITE,
)


cdef int add_window(const Endpoint* ep, uint64_t offset, uint64_t* offsets,
                    int count) noexcept nogil:
    """Adds the window at `offset` to `offsets`, once, if it needs a lock. Returns the new count,
    which passes MAX_LOCKED if there are too many."""
    cdef const RemoteWindow* window = <RemoteWindow*>window_table_below(&ep.windows.remote, offset)
    cdef int at
    if (window == NULL or not window.needs_lock or count > MAX_LOCKED
            or offset - window.info.offset >= window.info.length):
        return count
    for at in range(count):
        if offsets[at] == window.info.offset:
            return count
    if count < MAX_LOCKED:
        offsets[count] = window.info.offset
    return count + 1


cdef int list_windows(const Op* op, uint64_t* offsets, int count) noexcept nogil:
    """Calls add_window for each window that the op may change."""
    cdef unsigned at, skipped, flags
    if (op.kind in (SKIFF_WRITE, SKIFF_FETCH_ADD, SKIFF_COMPARE_SWAP, SKIFF_SIGNAL)
            and op.remote.length > 0):
        count = add_window(op.endpoint, op.offset, offsets, count)
        for at in range(op.vectored.window_count if op.vectored != NULL else 0):
            count = add_window(op.endpoint, op.vectored.windows[at].info.offset, offsets, count)
    if op.invocation != NULL:
        skipped = op.kernel.parameter_count - op.invocation.call.argument_count
        for at in range(op.invocation.call.argument_count):
            flags = op.kernel.parameters[skipped + at].flags
            if flags & (SKIFF_POINTER | SKIFF_CONST) == SKIFF_POINTER:
                count = add_window(op.endpoint, op.invocation.arguments[at], offsets, count)
    return count


cdef inline bint is_bare_notification(const Op* op) noexcept nogil:
    return op.flags & SKIFF_NOTIFY and op.remote.length == 0


cdef Op* last_under_lock(Op* op) noexcept nogil:
    """A posted chain keeps the lock until it has notified, so no other writer comes between."""
    cdef Op* last = op
    while (op.flags & OP_STEP and last.next != NULL and last.next.parent == op.parent
           and not (last.flags & SKIFF_NOTIFY and not is_bare_notification(last.next))):
        last = last.next
    return last


cdef int request_lock(Endpoint* ep, Op* op, uint64_t* offsets, int count) noexcept nogil:
    """Queues a lock ahead of the op and an unlock behind it. The unlock also withdraws the request
    if the op is cancelled.
    """
    cdef Op* last = last_under_lock(op)
    cdef Op* step = op
    while step != last:
        step = step.next
        count = list_windows(step, offsets, count)
    if count > MAX_LOCKED:
        op_fail(op, fail(EINVAL, "a chain or a batch may write %d windows that triggered chains "
                         "wait on; split it", MAX_LOCKED))
        op_skip(op)
        return 1
    cdef Op* unlock = op_new(ep, FRAME_UNLOCK)
    if unlock == NULL:
        return -ENOMEM
    op_put_after(last, unlock)
    while op != unlock:
        op.flags |= OP_LOCKS
        op = op.next
    cdef Op* lock = op_new(ep, FRAME_LOCK)
    if op_put_first(ep, lock) < 0:
        return -ENOMEM
    ep.initiator.locks_requested += 1
    lock.offset, lock.ext_size = ep.initiator.locks_requested, count * sizeof(uint64_t)
    lock.ext = <char*>malloc(lock.ext_size)
    if lock.ext == NULL:
        return fail_memory()
    memcpy(lock.ext, offsets, lock.ext_size)
    return 1


cdef int lock_acquire(Endpoint* ep, Op* op) noexcept nogil:
    """For the op at the head of the queue. 0 means that it must wait. A positive result means that
    the op now at the head, which may be a new lock request, may start.
    """
    cdef uint64_t offsets[MAX_LOCKED]
    if op.moved > 0 or op.flags & OP_PART:
        return 1
    cdef int count = list_windows(op, offsets, 0)
    if count == 0 or op.flags & OP_LOCKS:
        return count == 0 or ep.initiator.locks_granted == ep.initiator.locks_requested
    return request_lock(ep, op, offsets, count)


cdef Op* lock_holds_back(const Endpoint* ep) noexcept nogil:
    """The op that is waiting for a lock, or NULL."""
    check_locked(ep)
    cdef Op* op = ep.ops.queue.head
    return op if (op != NULL and op.flags & OP_LOCKS and not (op.done or op.moved)
                  and ep.initiator.locks_granted != ep.initiator.locks_requested) else NULL


cdef const char* lock_wait_reason() noexcept nogil:
    return ("a write is held back until a triggered chain has used the last one to its window, "
            "so see what else that chain waits for")


cdef int handle_locked(Endpoint* ep) noexcept nogil:
    ep.initiator.locks_granted = max(ep.initiator.locks_granted, ep.rx_frame.header.offset)
    return 0
