"""Direct transfers on one host with a device at either end, which the initiator's device makes.

Only the owner may apply a fused write, so it is lent the source. A source on the host is first
brought, part by part, to the endpoint's *depot* on the device.
"""
from libc.errno cimport EPERM
from libc.stdint cimport uint64_t

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.engine.core.counters cimport count_fallback
from pyx.engine.core.op cimport op_clone, op_copy_draft, op_discard, op_put_first
from pyx.engine.core.types cimport OP_HAULED, OP_PART, REPORT_NOTHING, Remote
from pyx.engine.pipeline.device_copy cimport ferry
from pyx.engine.window.remote cimport remote_refuse_native
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_COPY, SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_SCALED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add
from pyx.memory.devices cimport share_close, share_make, share_open
from pyx.memory.memory_ops cimport Address, Device
from pyx.memory.release_later cimport device_release_later
from pyx.memory.span cimport Span, address_in, span_at

cdef enum:
    HOST_STEP = 256 << 20  # a few milliseconds, after which a timeout is noticed
    DEPOT_SIZE = 32 << 20


cdef inline bint is_fused(const Op* op) noexcept nogil:
    return op.op != SKIFF_COPY or op.local_type


cdef bint open_window(Remote* window) noexcept nogil:
    cdef uint64_t before, after
    if window.share == NULL or window.opened.device != NULL:
        return window.share != NULL
    cdef int result = share_open(window.share, &window.opened, &before, &after)
    if result == 0 and after < window.extent.length:
        share_close(&window.opened, False)
        result = fail(EPERM, "the shared memory is smaller than the window")
    if result < 0:
        window.share, window.opened.device = NULL, NULL
        fail(EPERM, "cuda-ipc: %s", last_error())
        remote_refuse_native(window)
    return result == 0


cdef void haul_clear(Endpoint* ep) noexcept nogil:
    device_release_later(&ep.initiator.depot, True)
    ep.initiator.depot.device = NULL


cdef bint haul_lend(const Op* op, Share* loan) noexcept nogil:
    """Whether the owner can fetch a fused write's source itself. If we can open its memory, we
    take it that it can open ours."""
    cdef Address source = address_in(&op.local, 0)
    return (is_fused(op) and op.local.length > 0 and op.endpoint.link.transport.shared_word != NULL
            and open_window(<Remote*>op.target) and op.target.opened.device == op.local.device
            and share_make(&source, loan) == 0)


cdef bint open_depot(Endpoint* ep, Device* device) noexcept nogil:
    if ep.initiator.depot.device != device:
        haul_clear(ep)
        if device.ops.allocate(device, DEPOT_SIZE, &ep.initiator.depot) < 0:
            ep.initiator.depot.device = NULL
    return ep.initiator.depot.device != NULL


cdef int put_part_first(Op* op, uint64_t first, const Span* source, bint is_last) noexcept nogil:
    cdef Op model = op[0]
    cdef Op draft
    model.local, model.moved, model.path = source[0], first, SKIFF_PATH_FRAMES
    model.parent, model.report = op, REPORT_NOTHING
    model.flags = OP_PART | op.flags & (SKIFF_SCALED | (SKIFF_NOTIFY if is_last else 0))
    cdef Op* part = op_clone(&draft) if op_copy_draft(&draft, &model) == 0 else NULL
    if part == NULL:
        op_discard(&draft)
        return fail_memory()
    op.flags &= ~(part.flags & SKIFF_NOTIFY)
    atomic_add(&op.references, 1)
    return op_put_first(op.endpoint, part)


cdef int64_t lend_part(Op* op) noexcept nogil:
    """Nothing is in flight, so the owner has finished with the last part."""
    cdef Endpoint* ep = op.endpoint
    cdef size_t size = type_size(op.type)
    cdef size_t local_size = type_size(op.local_type or op.type)
    cdef uint64_t first = op.moved // size
    cdef uint64_t length = min(op.local.length - first * local_size, <uint64_t>DEPOT_SIZE)
    cdef Span part = span_at(&ep.initiator.depot, length, NULL)
    cdef Span shifted = part
    if length == 0:
        return 1
    shifted.base -= first * local_size
    op.moved += length // local_size * size
    cdef int result = (ferry(ep.settings, part.device, &shifted, &op.local, first * local_size,
                             length)
                       or put_part_first(op, first, &part, op.moved == op.remote.length))
    return result if result < 0 else <int64_t>length


cdef bint aim_at_device(Op* op) noexcept nogil:
    cdef Remote* window = op.target
    if not open_window(window):
        return False
    if is_fused(op):
        return (op.endpoint.link.transport.shared_word != NULL
                and open_depot(op.endpoint, window.opened.device))
    if (op.local.device not in (NULL, window.opened.device)
            and (op.local.pattern != NULL or op.remote.pattern != NULL
                 or op.local.device.ops != window.opened.device.ops)):
        return False
    op.remote = span_at(&window.opened, op.remote.length, op.remote.pattern)
    op.remote.base += op.offset - window.extent.offset
    return True


cdef int64_t haul_step(Op* op) noexcept nogil:
    """Moves the op's next bytes, or changes it to the frames' path. A failure is the op's alone."""
    if op.target.mapped == NULL and not aim_at_device(op):
        count_fallback(op.endpoint, SKIFF_PATH_MAPPED)
        op.path = SKIFF_PATH_FRAMES
        op.flags &= ~OP_HAULED
        return 1
    if is_fused(op):
        return lend_part(op)
    cdef bint writing = op.kind == SKIFF_WRITE
    cdef uint64_t length = op.remote.length - op.moved
    if op.local.device == NULL or op.remote.device == NULL:
        length = min(length, <uint64_t>HOST_STEP)
    cdef int result = ferry(op.endpoint.settings,
                            op.remote.device if op.remote.device != NULL else op.local.device,
                            &op.remote if writing else &op.local,
                            &op.local if writing else &op.remote, op.moved, length)
    op.moved += length
    return result or <int64_t>length
