"""RMA on one host with a device at either end, which the initiator's device carries out.

Only the target may apply a fused write, so it is sent an IPC handle of the source. A source on the
host is first copied, part by part, to the endpoint's bounce buffer on the device.
"""
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail_memory
from pyx.engine.core.counters cimport count_fallback
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_clone, op_copy_prepared, op_discard, op_put_first
from pyx.engine.core.types cimport OP_DEVICE_RMA, OP_PART, REPORT_NOTHING, RemoteWindow
from pyx.engine.initiator.ipc_window cimport ipc_window_open
from pyx.engine.pipeline.device_copy cimport device_convert, device_copy
from pyx.engine.window.vectored cimport vectored_go_direct
from pyx.fused.ops.builtin cimport type_size
from pyx.fused.ops.spans cimport conversion
from pyx.includes.api cimport (
    SKIFF_COPY, SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_SCALED, SKIFF_TAGGED,
    SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add
from pyx.memory.devices cimport device_release_later, ipc_export
from pyx.memory.layout cimport is_vectored
from pyx.memory.memory_ops cimport Address, Device
from pyx.memory.span cimport Extent, Span, address_in, span_at, span_measure

cdef enum:
    MAX_HOST_STEP = 256 << 20  # a few milliseconds, after which a timeout is noticed
    DEVICE_BOUNCE_SIZE = 32 << 20


cdef inline bint is_fused(const Op* op) noexcept nogil:
    return op.kind == SKIFF_WRITE and (op.op != SKIFF_COPY or op.local_type)


cdef bint ipc_export_source(const Op* op, IpcKey* ipc_source) noexcept nogil:
    """Whether the target can fetch a fused write's source itself. If the source's GPU can open the
    window, we assume that the window's GPU can open the source.
    """
    cdef Address source = address_in(&op.local, 0)
    cdef Extent reach
    return (is_fused(op) and op.local.length > 0 and not is_vectored(op.local.layout)
            and op.endpoint.link.transport.shared_word != NULL
            and ipc_window_open(<RemoteWindow*>op.target, <Device*>op.local.device)
            and op.target.opened.device == op.local.device and span_measure(&op.local, &reach) == 0
            and ipc_export(&source, reach.low, reach.high, ipc_source) == 0)


cdef void device_rma_clear(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    device_release_later(&ep.initiator.device_bounce)
    ep.initiator.device_bounce.device = NULL


cdef bint open_device_bounce(Endpoint* ep, Device* device) noexcept nogil:
    if ep.initiator.device_bounce.device != device:
        device_rma_clear(ep)
        if device.ops.allocate_scratch(device, DEVICE_BOUNCE_SIZE,
                                       &ep.initiator.device_bounce) < 0:
            ep.initiator.device_bounce.device = NULL
    return ep.initiator.device_bounce.device != NULL


cdef int queue_part_first(Op* op, uint64_t first, const Span* source, bint is_last) noexcept nogil:
    """Queues, ahead of `op`, a write of its elements from `first` on, which are in `source`."""
    cdef Op fields = op[0]
    cdef Op prepared
    fields.local, fields.moved, fields.path = source[0], first, SKIFF_PATH_FRAMES
    fields.parent, fields.report = op, REPORT_NOTHING
    fields.flags = OP_PART | op.flags & (SKIFF_SCALED | SKIFF_TAGGED
                                         | (SKIFF_NOTIFY if is_last else 0))
    cdef Op* part = op_clone(&prepared) if op_copy_prepared(&prepared, &fields) == 0 else NULL
    if part == NULL:
        op_discard(&prepared)
        return fail_memory()
    op.flags &= ~(part.flags & SKIFF_NOTIFY)
    atomic_add(&op.references, 1)
    return op_put_first(op.endpoint, part)


cdef int64_t send_part_by_ipc(Op* op) noexcept nogil:
    """Nothing is in flight, so the target has finished with the bounce buffer's last contents."""
    cdef Endpoint* ep = op.endpoint
    cdef size_t size = type_size(op.type)
    cdef size_t local_size = type_size(op.local_type or op.type)
    cdef uint64_t first = op.moved // size
    cdef uint64_t length = min(op.local.length - first * local_size, <uint64_t>DEVICE_BOUNCE_SIZE)
    cdef Span part = span_at(&ep.initiator.device_bounce, length, NULL)
    cdef Span shifted = part
    if length == 0:
        return 1
    shifted.base -= first * local_size
    op.moved += length // local_size * size
    cdef int result = (device_copy(ep.settings, part.device, &shifted, &op.local,
                                   first * local_size, length)
                       or queue_part_first(op, first, &part, op.moved == op.remote.length))
    return result if result < 0 else <int64_t>length


cdef bint open_windows(const Op* op) noexcept nogil:
    cdef size_t at
    for at in range(op.vectored.window_count):
        if not ipc_window_open(op.vectored.windows[at], op.target.opened.device):
            return False
    return True


cdef bint open_device_target(Op* op) noexcept nogil:
    cdef RemoteWindow* window = op.target
    if not ipc_window_open(window, op.local.device):
        return False
    if is_fused(op):
        return (op.endpoint.link.transport.shared_word != NULL
                and open_device_bounce(op.endpoint, window.opened.device))
    if (op.local.device not in (NULL, window.opened.device)
            and (op.local.layout != NULL or op.remote.layout != NULL or op.local_type)):
        return False
    if op.vectored != NULL and op.vectored.direct == NULL and not open_windows(op):
        return False
    if op.vectored != NULL and not vectored_go_direct(op):
        return False
    op.remote = span_at(window.opened, op.remote.length, op.remote.layout)
    op.remote.base += op.offset - window.info.offset
    return True


cdef int64_t device_rma_step(Op* op) noexcept nogil:
    """Moves the op's next bytes, or makes it fall back to frames. A failure is the op's alone."""
    check_locked(op.endpoint)
    if op.target.mapped == NULL and not open_device_target(op):
        count_fallback(op.endpoint, SKIFF_PATH_MAPPED)
        op.path = SKIFF_PATH_FRAMES
        op.flags &= ~OP_DEVICE_RMA
        return 1
    if is_fused(op):
        return send_part_by_ipc(op)
    if op.local_type:
        fusion, op.moved = conversion(op.local_type, op.type), op.remote.length
        return device_convert(op.endpoint.settings, &fusion, &op.local, &op.remote) or 1
    cdef bint writing = op.kind == SKIFF_WRITE
    cdef uint64_t length = op.remote.length - op.moved
    if op.local.device == NULL or op.remote.device == NULL:
        length = min(length, <uint64_t>MAX_HOST_STEP)
    cdef Device* device = op.remote.device if op.remote.device != NULL else op.local.device
    cdef int result = device_copy(op.endpoint.settings, device,
                                  &op.remote if writing else &op.local,
                                  &op.local if writing else &op.remote, op.moved, length)
    op.moved += length
    return result or <int64_t>length
