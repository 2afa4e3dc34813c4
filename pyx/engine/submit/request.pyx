"""The calls of skiff.h that run, post, wait for and cancel a transfer."""
from libc.errno cimport EBADF, ECONNRESET, EINTR, EINVAL, EMSGSIZE, ESTALE, ETIMEDOUT
from libc.stdint cimport int64_t
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_wait
from pyx.base.fork cimport current_generation
from pyx.base.system cimport deadline_after
from pyx.engine.core.endpoint cimport endpoint_error, fail_cancelled
from pyx.engine.core.locks cimport endpoint_enter, endpoint_unlock
from pyx.engine.core.op cimport mark_failure_seen, op_release, take_completion
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport (
    OP_ENQUEUED, OP_HELD_BACK, OP_RUNS_CODE, OP_STREAM, REPORT_TO_OWNER, REPORT_TO_POLL, Endpoint,
    Op,
)
from pyx.engine.core.validate cimport fail_window_closed
from pyx.engine.initiator.complete cimport fail_refused
from pyx.engine.initiator.lock_client cimport lock_wait_reason
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.submit.cancel cimport op_cancel, op_fused_progress
from pyx.engine.submit.post cimport post
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_FENCE, SKIFF_FOREVER, SKIFF_READ, SKIFF_RECV, SKIFF_SEND, SKIFF_SIGNAL,
    SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_completion, skiff_endpoint, skiff_request,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport ECANCELED


cdef bint is_done(Endpoint* ep, void* op) noexcept nogil:
    return (<Op*>op).done or ep.error


cdef uint64_t length_of(const Op* op) noexcept nogil:
    return op.moved if op.flags & OP_STREAM else op.remote.length


cdef int result_of(const Op* op) noexcept nogil:
    cdef int code = -op.result
    if likely(code == 0):
        return 0
    if code == ECANCELED and op.flags & OP_HELD_BACK:
        return fail(code, "the transfer was cancelled; %s", lock_wait_reason())
    if code == ECANCELED:
        return fail_cancelled()
    if code == EMSGSIZE:
        return fail(code, "the next message has %lu bytes, and the buffer only %lu",
                    op.remote.length, op.local.length)
    if code == ESTALE and not (op.flags & OP_ENQUEUED and op.reason != NULL):
        return fail_window_closed()
    if op.reason != NULL:
        return fail(code, "%s", op.reason)
    if code == EBADF:
        return endpoint_error(op.endpoint)
    if code == ECONNRESET and op.flags & OP_RUNS_CODE and not op.endpoint.conn.disconnect_reason[0]:
        return fail(code, "%s; the kernel may have crashed it", op.endpoint.reason)
    if op.endpoint.error:
        return fail(code, "%s", op.endpoint.reason)
    return fail_refused(code)


cdef int await_or_cancel(Op* op, double timeout, bint is_interruptible) noexcept nogil:
    cdef double deadline = deadline_after(timeout)
    cdef int result = wait_until(op.endpoint, is_done, op, deadline)
    while result == -EINTR and not is_interruptible:
        result = wait_until(op.endpoint, is_done, op, deadline)
    cdef bint is_partial = unlikely(not op.done) and op_fused_progress(op) != 0
    op_cancel(op)
    if op.result != -ECANCELED:
        return result_of(op)
    if op.flags & OP_HELD_BACK:
        return fail(-result, "timed out; %s", lock_wait_reason())
    if is_partial:
        return fail(-result, "timed out in a fused write that had started, so it may be partial")
    return fail_wait(result)


cdef int run_blocking(skiff_endpoint* endpoint, const skiff_transfer* transfer, unsigned flags,
                      double timeout, uint64_t* length) noexcept nogil:
    """Posts and waits, and cancels at the timeout. It sets `length` only if it had to wait."""
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Op* op = NULL
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    result = post(ep, transfer, flags | SKIFF_AWAITED | SKIFF_UNBOUNDED, REPORT_TO_OWNER, &op)
    if op == NULL:
        endpoint_unlock(ep)
        return result
    result = await_or_cancel(op, timeout, op.kind == SKIFF_RECV or flags & OP_STREAM)
    length[0] = length_of(op)
    endpoint_unlock(ep)
    op_release(op)
    endpoint_drop(ep)
    return result


cdef public int skiff_run(skiff_endpoint* endpoint, const skiff_transfer* transfer,
                          double timeout) noexcept nogil:
    cdef uint64_t length
    return run_blocking(endpoint, transfer, 0, timeout, &length)


cdef public int skiff_post(skiff_endpoint* endpoint, const skiff_transfer* transfer,
                           skiff_request** request) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if request != NULL:
        request[0] = NULL
    cdef int result = endpoint_enter(ep)
    if result == 0:
        result = post(ep, transfer, 0, REPORT_TO_POLL if request == NULL else REPORT_TO_OWNER,
                      <Op**>request)
        endpoint_unlock(ep)
    return result


cdef bint can_poll(Endpoint* ep, void* unused) noexcept nogil:
    return ep.ops.completions.head != NULL or ep.error


cdef public int skiff_poll(skiff_endpoint* endpoint, skiff_completion* completions, int capacity,
                           double timeout) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Op* op
    cdef int count = 0
    if completions == NULL or capacity <= 0:
        return fail(EINVAL, "skiff_poll needs room for a completion")
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    endpoint_hold(ep)
    result = wait_until(ep, can_poll, NULL, deadline_after(timeout))
    while count < capacity and ep.ops.completions.head != NULL:
        op = take_completion(ep)
        completions[count] = skiff_completion(op.cookie, result_of(op) or <int64_t>length_of(op))
        op_release(op)
        count += 1
    if count == 0 and result != -ETIMEDOUT:
        count = result or endpoint_error(ep)
    endpoint_unlock(ep)
    endpoint_drop(ep)
    return count


cdef public int skiff_request_wait(skiff_request* request, double timeout) noexcept nogil:
    cdef Op* op = <Op*>request
    if op == NULL or (atomic_get(&op.done) and op.result == 0):
        return 0
    cdef int result = endpoint_enter(op.endpoint)
    if result == 0:
        result = wait_until(op.endpoint, is_done, op, deadline_after(timeout)) or result_of(op)
        mark_failure_seen(op)
        endpoint_unlock(op.endpoint)
    return result


cdef public int skiff_request_done(const skiff_request* request) noexcept nogil:
    cdef const Op* op = <const Op*>request
    return op == NULL or atomic_get(&op.done) or op.endpoint.generation != current_generation()


cdef public uint64_t skiff_request_length(const skiff_request* request) noexcept nogil:
    return length_of(<const Op*>request) if request != NULL else 0


cdef public uint64_t skiff_request_fused_progress(skiff_request* request) noexcept nogil:
    cdef Op* op = <Op*>request
    if op == NULL or endpoint_enter(op.endpoint) < 0:
        return 0
    cdef uint64_t progress = op_fused_progress(op)
    endpoint_unlock(op.endpoint)
    return progress


cdef public const char* skiff_request_cancel_cause(const skiff_request* request) noexcept nogil:
    return lock_wait_reason() if (<const Op*>request).flags & OP_HELD_BACK else NULL


cdef public int skiff_request_cancel(skiff_request* request) noexcept nogil:
    cdef Op* op = <Op*>request
    if op == NULL:
        return 0
    cdef int result = endpoint_enter(op.endpoint)
    if result == 0:
        op_cancel(op)
        result = result_of(op)
        mark_failure_seen(op)
        endpoint_unlock(op.endpoint)
    return result


cdef public void skiff_request_mark_awaited(skiff_request* request) noexcept nogil:
    cdef Op* op = <Op*>request
    if not atomic_get(&op.done) and endpoint_enter(op.endpoint) == 0:
        if not op.done:
            op.flags |= SKIFF_AWAITED
        endpoint_unlock(op.endpoint)


cdef public bint skiff_request_has_failed(const skiff_request* request) noexcept nogil:
    cdef const Op* op = <const Op*>request
    return op.result < 0 if atomic_get(&op.done) else op.endpoint.generation != current_generation()


cdef public void skiff_request_free(skiff_request* request) noexcept nogil:
    cdef Op* op = <Op*>request
    if unlikely(op == NULL or op.endpoint.generation != current_generation()):
        return
    cdef Endpoint* ep = op.endpoint
    if unlikely(not atomic_get(&op.done)):
        skiff_request_cancel(request)
    elif unlikely(op.result < 0):
        mark_failure_seen(op)
    op_release(op)
    endpoint_drop(ep)


# Shorthands for plain transfers

cdef skiff_transfer plain_transfer(unsigned kind, uint64_t offset, const void* local,
                                   uint64_t length) noexcept nogil:
    cdef skiff_transfer transfer
    memset(&transfer, 0, sizeof(transfer))
    transfer.size, transfer.kind = sizeof(transfer), kind
    transfer.offset, transfer.local, transfer.length = offset, <void*>local, length
    return transfer


cdef public int skiff_write(skiff_endpoint* endpoint, uint64_t offset, const void* data,
                            uint64_t length) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_WRITE, offset, data, length)
    return skiff_run(endpoint, &transfer, SKIFF_FOREVER)


cdef public int skiff_read(skiff_endpoint* endpoint, uint64_t offset, void* data,
                           uint64_t length) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_READ, offset, data, length)
    return skiff_run(endpoint, &transfer, SKIFF_FOREVER)


cdef public int skiff_signal(skiff_endpoint* endpoint, uint64_t offset,
                             uint64_t value) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_SIGNAL, offset, NULL, 8)
    transfer.operand.u64 = value
    return skiff_run(endpoint, &transfer, SKIFF_FOREVER)


cdef public int skiff_fence(skiff_endpoint* endpoint) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_FENCE, 0, NULL, 0)
    return skiff_run(endpoint, &transfer, SKIFF_FOREVER)


cdef public int skiff_send(skiff_endpoint* endpoint, const void* data, uint64_t length,
                           double timeout) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_SEND, 0, data, length)
    return skiff_run(endpoint, &transfer, timeout)


cdef public int skiff_recv(skiff_endpoint* endpoint, void* data, uint64_t capacity, double timeout,
                           uint64_t* length) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(SKIFF_RECV, 0, data, capacity)
    if length == NULL:
        return fail(EINVAL, "skiff_recv needs a place for the length")
    return run_blocking(endpoint, &transfer, 0, timeout, length)


cdef int64_t run_stream(skiff_endpoint* endpoint, unsigned kind, const void* data, uint64_t length,
                        double timeout) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(kind, 0, data, length)
    cdef uint64_t moved = 0
    cdef int result = run_blocking(endpoint, &transfer, OP_STREAM, timeout, &moved) if length else 0
    if result == 0:
        return length
    return <int64_t>moved if moved > 0 else result


cdef public int64_t skiff_stream_send(skiff_endpoint* endpoint, const void* data, uint64_t length,
                                      double timeout) noexcept nogil:
    return run_stream(endpoint, SKIFF_SEND, data, length, timeout)


cdef public int64_t skiff_stream_recv(skiff_endpoint* endpoint, void* data, uint64_t length,
                                      double timeout) noexcept nogil:
    return run_stream(endpoint, SKIFF_RECV, data, length, timeout)
