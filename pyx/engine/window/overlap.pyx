"""Transfers whose local buffer lies in their window, as it can when a process connects to itself.

They go through a copy, as NumPy's assignments do. An announcement gives the window's address plus
a number that only the owner's process knows. Others learn only how far apart two windows are.
"""
from libc.stdlib cimport malloc
from posix.unistd cimport getpid

from pyx.base.errors cimport fail_memory
from pyx.engine.core.frame_codec cimport converts_locally
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport OP_DEVICE_RMA, OP_OFFLOADED, OP_OVERLAPS, OP_STAGED
from pyx.engine.pipeline.device_copy cimport device_copy
from pyx.includes.api cimport SKIFF_OPENCL, SKIFF_PATH_FRAMES, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get, atomic_replace
from pyx.includes.openssl cimport RAND_bytes
from pyx.memory.span cimport contiguous, span_copy, spans_may_overlap

cdef const uint64_t PID_MULTIPLIER = 0x61C8864680B583EB  # odd, so each process has its own number

cdef uint64_t mask_seed, process_seed


cdef uint64_t random_for_process(uint64_t* seed) noexcept nogil:
    """The process id is mixed in, since a forked child has the same seed and addresses but not the
    same memory."""
    cdef uint64_t fresh = 1
    if not atomic_get(seed):
        RAND_bytes(<unsigned char*>&fresh, sizeof(fresh))
        atomic_replace(seed, 0, fresh)
    return atomic_get(seed) + getpid() * PID_MULTIPLIER


cdef uint64_t overlap_process() noexcept nogil:
    return random_for_process(&process_seed)


cdef uint64_t overlap_masked_address(const Window* window) noexcept nogil:
    return <uint64_t>window.start.at + random_for_process(&mask_seed)


cdef void overlap_unmask(RemoteWindow* remote, uint64_t masked) noexcept nogil:
    remote.address = <char*>(masked - random_for_process(&mask_seed))
    remote.is_ours = remote.announcement.process == overlap_process()


cdef bint overlaps_window(const RemoteWindow* window, uint64_t offset, const Span* remote,
                          const Span* local) noexcept nogil:
    if window.info.device >> 16 == SKIFF_OPENCL:
        return local.device != NULL  # two handles may name the same bytes
    cdef Span ours = local[0]
    ours.base = window.address + (offset - window.info.offset)
    ours.length, ours.layout = remote.length, remote.layout
    return spans_may_overlap(local, &ours)


cdef int copy_span(const Op* op, const Span* target, const Span* source,
                   uint64_t length) noexcept nogil:
    device = target.device if target.device != NULL else source.device
    if device != NULL:
        return device_copy(op.endpoint.settings, device, target, source, 0, length)
    span_copy(target, source, 0, length)
    return 0


cdef int op_stage(Op* op) noexcept nogil:
    """`op.copy` holds the caller's span, and then the bytes."""
    check_locked(op.endpoint)
    cdef Span* original = <Span*>malloc(sizeof(Span) + op.local.length)
    if original == NULL:
        return fail_memory()
    original[0], op.copy = op.local, <char*>original
    op.local, op.path = contiguous(original + 1, op.local.length), SKIFF_PATH_FRAMES
    op.flags = op.flags & ~(OP_OFFLOADED | OP_DEVICE_RMA | OP_OVERLAPS) | OP_STAGED
    return copy_span(op, &op.local, original, op.local.length) if op.kind == SKIFF_WRITE else 0


cdef void op_deliver_staged(Op* op) noexcept nogil:
    check_locked(op.endpoint)
    if op.kind != SKIFF_WRITE and not (op.done or op.result) and op.moved > 0:
        op_fail(op, copy_span(op, <Span*>op.copy, &op.local,
                              op.local.length if converts_locally(op) else op.moved))
