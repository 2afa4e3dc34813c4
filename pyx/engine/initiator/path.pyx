"""Chooses an op's path: mapped memory, the transport's native RMA, or else frames."""
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport (
    INLINE_BUDGET, OP_DEVICE_RMA, OP_FOLLOWS_STREAM, OP_IN_BATCH, OP_OFFLOADED, OP_OVERLAPS,
    OP_STEP, RemoteWindow,
)
from pyx.engine.initiator.rma_offload cimport offload_suits
from pyx.engine.window.overlap cimport overlaps_window
from pyx.engine.window.vectored cimport vectored_go_direct
from pyx.includes.api cimport (
    SKIFF_CUDA, SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, SKIFF_READ, SKIFF_SIGNAL, SKIFF_WRITE,
)
from pyx.includes.likelihood cimport unlikely
from pyx.memory.span cimport Span, span_has_small_blocks

cdef enum:
    MAX_FINE_BLOCKS = 16  # with more small blocks than this, frames beat native RMA
    DEVICE_BOUNCE_THRESHOLD = 1 << 20  # a fused write from the host goes by IPC from this size


cdef bint suits_native(const Span* span) noexcept nogil:
    return not span_has_small_blocks(span) or span.length <= MAX_FINE_BLOCKS * span.layout.block


cdef bint link_can_access(const Op* op) noexcept nogil:
    """Whether the transport can use the local buffer, which on a device needs GPUDirect."""
    return op.local.device == NULL or (op.endpoint.link.gpu_direct
                                       and op.local.device.ops.code == SKIFF_CUDA
                                       and op.local.length > INLINE_BUDGET)


cdef inline bint is_converting_read(const Op* op) noexcept nogil:
    return op.kind == SKIFF_READ and op.kernel == NULL


cdef void choose_path(Op* op) noexcept nogil:
    """The op keeps SKIFF_PATH_FRAMES unless a direct path suits it."""
    cdef const RemoteWindow* window = op.target
    cdef bint plain = op.kind in (SKIFF_READ, SKIFF_WRITE) and not (op.op or op.local_type)
    cdef bint small = op.remote.length <= INLINE_BUDGET
    cdef uint64_t start = op.offset - window.info.offset
    if (unlikely(window.is_ours) and op.kind in (SKIFF_READ, SKIFF_WRITE) and op.local.length > 0
            and op.vectored == NULL and overlaps_window(window, op.offset, &op.remote, &op.local)):
        op.flags |= OP_OVERLAPS
        return
    if op.flags & (OP_STEP | OP_IN_BATCH) == OP_STEP and (small or not op.endpoint.link.immediate):
        return  # frames need not wait for the steps before
    if window.mapped != NULL and (plain or op.kind == SKIFF_SIGNAL):
        if unlikely(op.vectored != NULL) and not vectored_go_direct(op):
            return
        op.path = SKIFF_PATH_MAPPED
        op.remote.base = window.mapped + start
        op.flags |= OP_DEVICE_RMA if op.local.device != NULL else 0
    elif window.ipc_key != NULL:
        # The target makes a small copy as quickly as we could, and we then need no device.
        if (plain and not small) or (op.local.device != NULL and (plain or is_converting_read(op))):
            op.path = SKIFF_PATH_MAPPED
            op.flags |= OP_DEVICE_RMA
        elif (op.kind == SKIFF_WRITE and op.local.device == NULL
              and op.local.length >= DEVICE_BOUNCE_THRESHOLD):
            op.path = SKIFF_PATH_MAPPED
            op.flags |= OP_DEVICE_RMA | OP_FOLLOWS_STREAM  # the target follows it for each part
    elif (window.native and not window.native_refused and plain and link_can_access(op)
          and suits_native(&op.local) and suits_native(&op.remote)):
        if unlikely(op.vectored != NULL) and not (spans_windows(op.endpoint)
                                                  and vectored_go_direct(op)):
            return
        if op.endpoint.link.transport.start != NULL:
            if not offload_suits(op):
                return
            op.flags |= OP_OFFLOADED
        op.path = SKIFF_PATH_NATIVE
        op.remote.base = <char*>start
