"""Turns an enqueued transfer's plain copies on cuda-ipc into the pieces of one launch."""
from libc.stdint cimport uint64_t

from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport BatchPlan, Op
from pyx.engine.initiator.enqueued_list cimport step_allows_copy
from pyx.engine.initiator.rma_device cimport open_device_target
from pyx.includes.api cimport SKIFF_COPY, SKIFF_NOTIFY, SKIFF_WRITE
from pyx.memory.cuda.copy_kernel cimport Piece, copy_launch_set_whole, copy_piece_size
from pyx.memory.cuda.enqueued cimport Enqueued, enqueued_reserve_pieces
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span, span_block, span_row

cdef enum:
    MAX_PIECES = 1 << 20


cdef inline bint is_notification(const Op* step) noexcept nogil:
    return step.flags & SKIFF_NOTIFY


cdef bint resolve(Op* op, const Op* step, const Device* device) noexcept nogil:
    """Whether the device can make the step's copy. If so, `op` gets the addresses."""
    op[0] = step[0]
    if op.op != SKIFF_COPY or op.local_type or op.kernel != NULL or op.local.device != device:
        return False
    return step_allows_copy(op) and open_device_target(op) and op.remote.device == device


cdef uint64_t piece_limit(const Op* op, uint64_t piece_size) noexcept nogil:
    """As many pieces as add_pieces makes, or more."""
    cdef uint64_t length = op.local.length
    return (length // span_block(&op.local) + length // span_block(&op.remote)
            + length // piece_size)


cdef Piece* add_pieces(Piece* piece, const Op* op, uint64_t piece_size) noexcept nogil:
    cdef const Span* target = &op.remote if op.kind == SKIFF_WRITE else &op.local
    cdef const Span* source = &op.local if op.kind == SKIFF_WRITE else &op.remote
    cdef uint64_t done, position = 0
    while position < target.length:
        to = span_row(target, position, target.length - position)
        origin = span_row(source, position, to.size)
        done = 0
        while done < origin.size:
            piece[0] = Piece(to.start + done, origin.start + done,
                             min(origin.size - done, piece_size))
            done += piece_size
            piece += 1
        position += origin.size
    return piece


cdef int list_pieces(EnqueuedTransfer* transfer, size_t steps, uint64_t limit,
                     uint64_t piece_size) noexcept nogil:
    cdef Enqueued* call = &transfer.call
    cdef Op op
    cdef size_t at
    cdef int result = enqueued_reserve_pieces(call, limit)
    cdef Piece* end = <Piece*>call.launch.pieces
    if result < 0:
        return result
    for at in range(steps):
        resolve(&op, &transfer.plan.steps[at], call.device)
        end = add_pieces(end, &op, piece_size)
    call.launch.count = end - call.launch.pieces
    return 0


cdef int enqueued_copy_plan(EnqueuedTransfer* transfer) noexcept nogil:
    check_locked(transfer.endpoint)
    cdef const BatchPlan* plan = transfer.plan
    cdef Device* device = transfer.call.device
    cdef uint64_t length = 0, limit = 0
    cdef size_t at, steps = 0
    cdef Op op
    while steps < plan.count and not is_notification(&plan.steps[steps]):
        length += plan.steps[steps].local.length
        steps += 1
    cdef uint64_t piece_size = copy_piece_size(device, length)
    for at in range(steps):
        if not resolve(&op, &plan.steps[at], device):
            return 0
        limit += piece_limit(&op, piece_size)
    cdef int result = 0
    if steps == 1 and op.local.layout == op.remote.layout == NULL:
        copy_launch_set_whole(&transfer.call.launch, device,
                              Piece(op.remote.base, op.local.base, length) if op.kind == SKIFF_WRITE
                              else Piece(op.local.base, op.remote.base, length))
    elif limit > MAX_PIECES:
        return 0
    elif steps > 0:
        result = list_pieces(transfer, steps, limit, piece_size)
    transfer.copied_steps, transfer.call.holds_stream = steps, False
    return result
