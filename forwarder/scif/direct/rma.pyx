"""RMA on a direct endpoint. A transfer is split wherever a window of either side ends."""
from libc.errno cimport ENOMEM, ENXIO, EPERM
from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_SYNC, SCIF_RMA_USECPU
from forwarder.scif.base.checks cimport before_last_line, check_transfer
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.common.mappings cimport map_unforked
from forwarder.scif.core.endpoint cimport STAGING_SIZE, Staging, Window, check_connected, run_fence
from forwarder.scif.direct.fences cimport post_silent
from forwarder.scif.direct.windows cimport window_at
from forwarder.scif.request cimport FETCH_ADD, REDUCE, SCALED, VADDR, WRITE
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_FENCE, SKIFF_FETCH_ADD, SKIFF_FLOAT32, SKIFF_FOREVER, SKIFF_MIN,
    SKIFF_PROD, SKIFF_READ, SKIFF_READABLE, SKIFF_REDUCE, SKIFF_SCALED, SKIFF_SUM, SKIFF_UINT8,
    SKIFF_WRITABLE, SKIFF_WRITE, skiff_remote_span, skiff_run, skiff_scalar, skiff_transfer,
    skiff_try_copy,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock, pthread_rwlock_tryrdlock,
    pthread_rwlock_unlock,
)


cdef enum:
    BLOCKING = SCIF_RMA_SYNC | SCIF_RMA_USECPU
    MAX_STAGED_WRITE = 64 << 10  # copying this takes about as long as a round trip
    ALIGNMENT = 64

# A piece of a transfer that lies within one window on each side.
cdef struct Piece:
    char* memory
    uint64_t length


# The bounce buffer, which lets a small scif_vwriteto return before it completes

# Whether copying a plain buffer is quicker than making the caller wait for its transfer.
cdef bint should_stage(const Endpoint* endpoint, const Request* req) noexcept nogil:
    # On one host a plain write needs no round trip.
    return (req.opcode == WRITE and req.length <= MAX_STAGED_WRITE
            and (req.op or not endpoint.is_shm))


cdef int reserve_space(Endpoint* endpoint, uint64_t length) noexcept nogil:
    cdef Staging* staging = &endpoint.staging
    if staging.memory == NULL:
        staging.memory = map_unforked(STAGING_SIZE)
    if staging.memory == NULL:
        return -ENOMEM
    if staging.used + length <= STAGING_SIZE and not atomic_get(&staging.reads_pending):
        return 0
    atomic_set(&staging.reads_pending, False)
    staging.used = 0
    return run_fence(endpoint, SKIFF_FENCE, 0)  # if it fails, the transfers have ended too


# Transfers

cdef inline int clip_to_local(Endpoint* endpoint, const Request* req, uint64_t done,
                              Piece* piece) noexcept nogil:
    cdef uint64_t at = req.local + done
    piece[0] = Piece(memory=<char*><uintptr_t>at, length=req.length - done)
    if req.options & VADDR:
        return 0
    cdef Window* window = window_at(endpoint, at)
    if window == NULL:
        return -ENXIO
    if not window.protection & (SCIF_PROT_READ if req.opcode == WRITE else SCIF_PROT_WRITE):
        return -EPERM
    piece.memory = window.pages.memory + (at - window.offset)
    piece.length = min(piece.length, window.offset + window.length - at)
    return 0


cdef int clip_to_remote(Endpoint* endpoint, const Request* req, uint64_t done,
                        Piece* piece) noexcept nogil:
    cdef uint64_t span
    cdef uint32_t access
    cdef int result = skiff_remote_span(endpoint.link, req.remote + done, &span, &access)
    if result < 0:
        return result
    if not access & (SKIFF_WRITABLE if req.opcode == WRITE else SKIFF_READABLE):
        return -EPERM
    piece.length = min(piece.length, span)
    return 0


cdef inline int issue(Endpoint* endpoint, const Request* req, uint64_t done, const Piece* piece,
                      bint blocking) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, SKIFF_WRITE if req.opcode == WRITE else SKIFF_READ)
    transfer.offset = req.remote + done
    transfer.length = piece.length
    transfer.local = piece.memory
    if req.op:
        transfer.op, transfer.type, transfer.operand.u64 = req.op, req.type, req.values[0]
        transfer.flags = SKIFF_SCALED if req.options & SCALED else 0
    if blocking:
        return min(skiff_run(endpoint.link, &transfer, SKIFF_FOREVER), 0)
    return post_silent(endpoint, &transfer)


cdef int for_each_piece(Endpoint* endpoint, const Request* req, bint issuing) noexcept nogil:
    cdef Piece piece
    cdef uint64_t done = 0, body = before_last_line(req)
    cdef int result = 0
    while result == 0 and done < req.length:
        result = (clip_to_local(endpoint, req, done, &piece)
                  or clip_to_remote(endpoint, req, done, &piece))
        if done < body:
            piece.length = min(piece.length, body - done)
        if result == 0 and issuing:
            result = issue(endpoint, req, done, &piece, False)
        done += piece.length
    return result


cdef int run_transfer(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef Piece piece
    cdef int result = clip_to_local(endpoint, req, 0, &piece)
    if result < 0:
        return result
    if piece.length == req.length and before_last_line(req) == 0:
        # Most fit one remote window too. The engine refuses the others before it moves anything.
        result = issue(endpoint, req, 0, &piece, req.flags & BLOCKING)
        if result != -ENXIO:
            return result
    result = for_each_piece(endpoint, req, False) or for_each_piece(endpoint, req, True)
    if req.flags & BLOCKING:
        return run_fence(endpoint, SKIFF_FENCE, 0) or result
    return result


cdef int run_from_vaddr(Endpoint* endpoint, const Request* req) noexcept nogil:
    """The program may free a plain buffer on return, since Intel's driver pins its pages."""
    cdef Request copy = req[0]
    if req.flags & BLOCKING or not should_stage(endpoint, req):
        copy.flags |= SCIF_RMA_SYNC
        return run_transfer(endpoint, &copy)
    cdef Staging* staging = &endpoint.staging
    pthread_mutex_lock(&staging.lock)
    cdef int result = reserve_space(endpoint, req.length)
    if result == 0:
        copy.local = <uintptr_t>memcpy(staging.memory + staging.used, <void*>req.local, req.length)
        staging.used += (req.length + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
        result = run_transfer(endpoint, &copy)
    pthread_mutex_unlock(&staging.lock)
    return result


cdef bint try_direct_copy(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef Piece piece
    if (check_transfer(req) or before_last_line(req)
            or pthread_rwlock_tryrdlock(&endpoint.window_lock)):
        return False
    cdef int kind = SKIFF_WRITE if req.opcode == WRITE else SKIFF_READ
    cdef bint copied = (
        clip_to_local(endpoint, req, 0, &piece) == 0 and piece.length == req.length
        and skiff_try_copy(endpoint.link, kind, req.remote, piece.memory, req.length) == 0)
    pthread_rwlock_unlock(&endpoint.window_lock)
    return copied


cdef int read_or_write(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef int result = check_connected(endpoint) or check_transfer(req)
    if result == 0:
        pthread_rwlock_rdlock(&endpoint.window_lock)
        result = to_scif_error(run_from_vaddr(endpoint, req) if req.options & VADDR
                               else run_transfer(endpoint, req))
        pthread_rwlock_unlock(&endpoint.window_lock)
    return result


# Reductions and atomic operations

cdef bint is_less(int type, skiff_scalar one, skiff_scalar other) noexcept nogil:
    if type >= SKIFF_FLOAT32:
        return one.f64 < other.f64
    return one.u64 < other.u64 if type >= SKIFF_UINT8 else one.i64 < other.i64


cdef void fold(const Request* req, skiff_scalar* total, skiff_scalar part) noexcept nogil:
    cdef bint is_float = req.type >= SKIFF_FLOAT32
    if req.op == SKIFF_SUM and is_float:
        total.f64 += part.f64
    elif req.op == SKIFF_SUM:
        total.u64 += part.u64
    elif req.op == SKIFF_PROD and is_float:
        total.f64 *= part.f64
    elif req.op == SKIFF_PROD:
        total.u64 *= part.u64
    elif (is_float and part.f64 != part.f64) or (
            is_less(req.type, part, total[0]) if req.op == SKIFF_MIN
            else is_less(req.type, total[0], part)):
        total[0] = part


cdef int fetch(Endpoint* endpoint, const Request* req, int kind, uint64_t done, uint64_t length,
               skiff_scalar* result) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, kind)
    transfer.op, transfer.type = req.op, req.type
    transfer.offset, transfer.length, transfer.local = req.remote + done, length, result
    transfer.operand.u64, transfer.expected.u64 = req.values[0], req.values[1]
    result.u64 = 0
    return min(skiff_run(endpoint.link, &transfer, SKIFF_FOREVER), 0)


cdef int reduce(Endpoint* endpoint, const Request* req, skiff_scalar* total) noexcept nogil:
    cdef skiff_scalar part
    cdef uint64_t done = 0, span = 0
    cdef uint32_t access
    cdef int result = 0
    while result == 0 and done < req.length:
        result = (skiff_remote_span(endpoint.link, req.remote + done, &span, &access)
                  or fetch(endpoint, req, SKIFF_REDUCE, done, min(span, req.length - done),
                           &part if done else total))
        if result == 0 and done:
            fold(req, total, part)
        done += span
    return result


cdef int reduce_or_atomic(Endpoint* endpoint, Request* req) noexcept nogil:
    cdef skiff_scalar value
    cdef int kind = SKIFF_FETCH_ADD if req.opcode == FETCH_ADD else SKIFF_COMPARE_SWAP
    cdef int result = check_connected(endpoint) or check_transfer(req)
    if result < 0:
        return result
    value.u64 = 0
    if req.opcode == REDUCE:
        result = reduce(endpoint, req, &value)
    else:
        result = fetch(endpoint, req, kind, 0, req.length, &value)
    req.values[0] = value.u64
    return to_scif_error(result)
