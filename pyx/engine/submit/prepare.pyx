"""Turns a caller's transfer into an op, and checks it against our copy of the peer's windows."""
from libc.errno cimport EINVAL, EMSGSIZE, ENXIO, EPROTOTYPE
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.frame_codec cimport local_length, request_frame
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport OP_RUNS_CODE, OP_STEP, Invocation, RemoteWindow, WindowInfo
from pyx.engine.core.validate cimport (
    LABEL_SIZE, KernelUse, check_arguments, check_conversion, check_piecewise, check_request,
    default_count, window_label,
)
from pyx.engine.core.wire cimport MAX_MESSAGE_BITS, AllocRequest, Frame
from pyx.engine.initiator.path cimport choose_path
from pyx.engine.progress.progress cimport drain_rx
from pyx.engine.window.remote cimport remote_find
from pyx.engine.window.vectored cimport vectored_check
from pyx.fused.kernels.kernel cimport Kernel, kernel_hold
from pyx.fused.ops.builtin cimport type_is_convertible, type_name, type_size
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_AWAITED, SKIFF_BATCH, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_DEALLOCATE,
    SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_FETCH_ADD, SKIFF_LAUNCH, SKIFF_LEAVE, SKIFF_MAX,
    SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE, SKIFF_MAX_NAME, SKIFF_MAX_PARAMETERS, SKIFF_NARROW,
    SKIFF_NOTIFY, SKIFF_NO_STREAM, SKIFF_POINTER, SKIFF_READ, SKIFF_REDUCE, SKIFF_ROUND_TRIP,
    SKIFF_SCALED, SKIFF_SEND, SKIFF_SIGNAL, SKIFF_SILENT, SKIFF_TAGGED, SKIFF_UNBOUNDED,
    SKIFF_WRITE, skiff_allocation, skiff_call,
)
from pyx.includes.likelihood cimport unlikely
from pyx.memory.devices cimport place_read
from pyx.memory.memory_ops cimport Address
from pyx.memory.span cimport Extent, contiguous, span_at, span_lay_out, span_measure

cdef enum:
    KNOWN_FLAGS = (SKIFF_NOTIFY | SKIFF_SCALED | SKIFF_ROUND_TRIP | SKIFF_SILENT | SKIFF_UNBOUNDED
                   | SKIFF_AWAITED | SKIFF_TAGGED | SKIFF_NARROW)


cdef int check_rounding(const skiff_transfer* transfer) noexcept nogil:
    cdef bint writing = transfer.kind == SKIFF_WRITE
    cdef unsigned source = <unsigned>transfer.local_type if writing else transfer.type
    cdef unsigned target = transfer.type if writing else <unsigned>transfer.local_type
    if (transfer.call != NULL or source == target or type_size(source) < type_size(target)
            or not (type_is_convertible(source) and type_is_convertible(target))):
        return 0
    if transfer.flags & SKIFF_NARROW and transfer.flags & SKIFF_SCALED:
        return fail(EINVAL, "the data would be rounded to %s before it is scaled, and could "
                    "overflow; multiply it first, and leave out the scale", type_name(target))
    if transfer.flags & SKIFF_NARROW:
        return 0
    return fail(EPROTOTYPE, "the %s has dtype %s, and %s cannot hold all its values; to round "
                "them, pass narrow=True to a write or a read, or SKIFF_NARROW in C",
                <const char*>"local data" if writing else <const char*>"window", type_name(source),
                type_name(target))


cdef int check_fields(const skiff_transfer* transfer) noexcept nogil:
    """Checks that the transfer's fields go together."""
    cdef unsigned kind = transfer.kind
    if not SKIFF_WRITE <= kind <= SKIFF_BATCH or transfer.flags & ~KNOWN_FLAGS:
        return fail(EINVAL, "the transfer has an unknown kind or flag")
    if transfer.op > SKIFF_MAX or (transfer.type and type_size(transfer.type) == 0) or (
            transfer.local_type and (transfer.local_type > 255 or transfer.type == 0
                                     or type_size(<unsigned>transfer.local_type) == 0)):
        return fail(EINVAL, "the transfer has an unknown op or element type")
    if transfer.flags & (SKIFF_NOTIFY | SKIFF_SCALED) and kind != SKIFF_WRITE:
        return fail(EINVAL, "only a write can notify or scale")
    if transfer.flags & (SKIFF_NOTIFY | SKIFF_TAGGED) == SKIFF_TAGGED:
        return fail(EINVAL, "only a notification carries a tag; set SKIFF_NOTIFY too")
    if kind in (SKIFF_WRITE, SKIFF_READ):
        return check_rounding(transfer) if unlikely(transfer.local_type) else 0
    if kind == SKIFF_SEND and transfer.length >> MAX_MESSAGE_BITS:
        return fail(EMSGSIZE, "a message must be under 1 TiB; split it")
    if transfer.local_layout != NULL or (transfer.remote_layout != NULL and kind != SKIFF_REDUCE):
        return fail(EINVAL, "this kind of transfer takes no layout")
    if transfer.place != NULL or transfer.local_type:
        return fail(EINVAL, "only a write or a read takes a buffer on a device, or a local type")
    if ((transfer.call != NULL) != (kind == SKIFF_LAUNCH)
            or (transfer.chain != NULL) != (kind == SKIFF_CHAIN or kind == SKIFF_LEAVE)
            or (transfer.batch != NULL) != (kind == SKIFF_BATCH)):
        return fail(EINVAL, "the transfer lacks the call, chain or batch of its kind, or has "
                    "another's")
    return 0


cdef void import_grid(Invocation* invocation, const skiff_call* call) noexcept nogil:
    """A count that was not given stays all zeros, until check_call has found the window."""
    cdef int axis
    cdef bint counted = call.count[0] or call.count[1] or call.count[2]
    cdef bint grouped = call.group[0] or call.group[1] or call.group[2]
    for axis in range(3):
        invocation.call.grid.count[axis] = call.count[axis] or <uint64_t>(counted and axis > 0)
        invocation.call.grid.group[axis] = call.group[axis] or <unsigned>grouped
    invocation.call.grid.shared_bytes = call.shared_bytes


cdef int import_call(Op* op, const skiff_call* given) noexcept nogil:
    cdef skiff_call call
    cdef unsigned skipped = 0 if op.kind == SKIFF_LAUNCH else 2
    cdef unsigned at
    if struct_import(&call, sizeof(call), given) < 0:
        return -EINVAL
    if (call.kernel == NULL or call.argument_count + skipped > SKIFF_MAX_PARAMETERS
            or call.argument_count > SKIFF_MAX_PARAMETERS
            or (call.argument_count > 0 and call.arguments == NULL)):
        return fail(EINVAL, "a call needs a kernel, and an argument for each of its parameters")
    op.invocation = <Invocation*>calloc(1, sizeof(Invocation))
    if op.invocation == NULL:
        return fail_memory()
    op.kernel = kernel_hold(<Kernel*>call.kernel)
    op.flags |= OP_RUNS_CODE
    op.invocation.call.argument_count, op.invocation.produced = call.argument_count, call.produced
    for at in range(call.argument_count):
        op.invocation.arguments[at] = call.arguments[at].value.u64
        if op.kernel.parameters[skipped + at].flags & SKIFF_POINTER:
            op.invocation.arguments[at] = call.arguments[at].offset
            op.invocation.window_ids[at] = call.arguments[at].window
    if op.kind == SKIFF_LAUNCH:
        import_grid(op.invocation, &call)
        return 0
    op.type = op.kernel.parameters[op.kind == SKIFF_READ].type
    op.local_type = op.kernel.parameters[op.kind != SKIFF_READ].type
    return check_piecewise(op.kernel, op.kind)


cdef bint put_text(char* out, size_t capacity, const char* text) noexcept nogil:
    """False if the text does not fit."""
    return snprintf(out, capacity, "%s", text if text != NULL else <const char*>"") < <int>capacity


cdef int import_allocation(Op* op, const skiff_allocation* given) noexcept nogil:
    cdef skiff_allocation allocation
    if struct_import(&allocation, sizeof(allocation), given) < 0:
        return -EINVAL
    if allocation.ndim > SKIFF_MAX_DIMS or (allocation.ndim > 0 and allocation.shape == NULL):
        return fail(EINVAL, "a window needs a shape of %d dimensions at most", SKIFF_MAX_DIMS)
    cdef AllocRequest* request = <AllocRequest*>calloc(1, sizeof(AllocRequest))
    if request == NULL:
        return fail_memory()
    op.ext, op.ext_size = <char*>request, sizeof(AllocRequest)
    request.itemsize, request.ndim = allocation.itemsize, allocation.ndim
    if allocation.ndim > 0:
        memcpy(request.shape, allocation.shape, allocation.ndim * sizeof(uint64_t))
    if not put_text(request.device, sizeof(request.device), allocation.device):
        return fail(EINVAL, "there is no such device; use 'cpu', 'cuda:0' or 'opencl:0'")
    if not (put_text(request.name, sizeof(request.name), allocation.name)
            and put_text(request.dtype, sizeof(request.dtype), allocation.dtype)):
        return fail(EINVAL, "a window's name may have %d bytes, and its dtype's description %d",
                    SKIFF_MAX_NAME - 1, SKIFF_MAX_DTYPE - 1)
    return 0


cdef void size_spans(Op* op, const skiff_transfer* transfer) noexcept nogil:
    """Sets the local and the remote length, which differ for most kinds."""
    op.local = contiguous(transfer.local, local_length(transfer.length, op.type, op.local_type))
    op.remote = contiguous(NULL, transfer.length)
    if op.kind == SKIFF_REDUCE:
        op.local.length = 8
    elif op.kind == SKIFF_FETCH_ADD or op.kind == SKIFF_COMPARE_SWAP:
        op.local.length = op.remote.length = transfer.length or type_size(op.type)
    elif op.kind == SKIFF_SIGNAL:
        op.local.length, op.remote.length = 0, transfer.length or 8
    elif op.kind == SKIFF_FENCE or op.kind >= SKIFF_LAUNCH:
        op.local.length, op.remote.length = 8 if op.kind == SKIFF_ALLOCATE else 0, 0
    elif op.kind == SKIFF_FENCE_PEER:
        op.local.length = 0


cdef int locate_buffer(Op* op, const skiff_transfer* transfer) noexcept nogil:
    """Applies the local buffer's layout, and finds which device it is on."""
    cdef Extent reach = Extent(0, op.local.length)
    cdef Address start
    cdef int result = 0
    if transfer.local_layout != NULL:
        result = span_lay_out(&op.local, transfer.local_layout) or span_measure(&op.local, &reach)
    if result == 0 and transfer.place != NULL and op.local.length > 0:
        result = place_read(transfer.place, transfer.local, reach.low, reach.high, &start,
                            &op.stream)
        if result == 0:
            op.local = span_at(&start, op.local.length, op.local.layout)
    if result == 0 and op.local.base == NULL and op.local.device == NULL and op.local.length > 0:
        return fail(EINVAL, "the transfer's local buffer is NULL")
    return result


cdef int op_prepare(Op* op, Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Fills in `op` from the transfer. It reads nothing of the endpoint, which may be NULL."""
    memset(op, 0, sizeof(Op))
    cdef int result = check_fields(transfer)
    if result < 0:
        return result
    op.endpoint, op.cookie = ep, transfer.cookie
    op.kind, op.flags = transfer.kind, transfer.flags
    if unlikely(op.kind == SKIFF_BATCH):
        op.kind = SKIFF_CHAIN  # its plan's steps are posted as one
    op.tag, op.tag_count = transfer.tag, op.flags & SKIFF_TAGGED != 0
    op.op, op.type, op.local_type = transfer.op, transfer.type, <unsigned>transfer.local_type
    op.window_id, op.offset = transfer.window, transfer.offset
    op.operand, op.expected = transfer.operand, transfer.expected
    if transfer.call != NULL:
        result = import_call(op, transfer.call)
    elif op.kind == SKIFF_ALLOCATE:
        result = import_allocation(op, transfer.allocation)
    elif op.local_type == op.type:
        op.local_type = 0
    if result < 0:
        return result
    size_spans(op, transfer)
    if transfer.remote_layout != NULL:
        result = span_lay_out(&op.remote, transfer.remote_layout)
    return result or locate_buffer(op, transfer)


cdef int check_call(Op* op) noexcept nogil:
    cdef Invocation* invocation = op.invocation
    cdef uint64_t* count = invocation.call.grid.count
    cdef size_t size = max(type_size(op.type), 1u)
    cdef KernelUse usage = KernelUse(op.kernel, &invocation.call, &invocation.arguments[0],
                                     &op.endpoint.windows.remote, <const WindowInfo*>op.target,
                                     op.remote.length // size,
                                     op.target.info.length // size if op.target != NULL else 0)
    cdef RemoteWindow* window
    cdef char label[LABEL_SIZE]
    cdef uint64_t id, offset
    cdef unsigned at
    cdef int result
    for at in range(invocation.call.argument_count):
        id, offset = invocation.window_ids[at], invocation.arguments[at]
        result = remote_find(op.endpoint, id, offset, &window)
        if result < 0:
            return result
        if id and offset - window.info.offset > window.info.length:
            return fail(ENXIO, "argument %u is outside window %s", at,
                        window_label(&window.info, label))
    if op.kind == SKIFF_LAUNCH and count[1] == 0:
        count[0], count[1], count[2] = default_count(&usage), 1, 1
    return check_arguments(&usage)


cdef int check_window(Op* op, const Frame* request) noexcept nogil:
    return (remote_find(op.endpoint, op.window_id, op.offset, &op.target)
            or check_request(<const WindowInfo*>op.target, request, op.remote.layout))


cdef int check_window_starts(Op* op) noexcept nogil:
    cdef int result = remote_find(op.endpoint, op.window_id, op.offset, &op.target)
    if result == 0 and (op.target == NULL or op.target.info.offset != op.offset):
        return fail(ENXIO, "none of the peer's windows starts at offset %#lx", op.offset)
    return result


cdef int op_check(Op* op) noexcept nogil:
    """Finds the op's windows as they are now, and checks the op against them."""
    check_locked(op.endpoint)
    if unlikely(op.vectored != NULL):
        return vectored_check(op)
    cdef Frame request = request_frame(op)
    if op.kind == SKIFF_FENCE_PEER and request.length > 0:
        request.kind = SKIFF_SIGNAL
    if request.kind == SKIFF_DEALLOCATE:
        return check_window_starts(op)
    if request.kind >= SKIFF_FENCE:
        return check_call(op) if request.kind == SKIFF_LAUNCH else 0
    cdef int result = check_window(op, &request)
    if result == -ENXIO and op.endpoint.link.ordered and not op.flags & OP_STEP:
        # The caller may know of the window from a write that landed behind its announcement.
        drain_rx(op.endpoint)
        result = endpoint_error(op.endpoint) or check_window(op, &request)
    if result == 0 and op.local_type:
        result = check_conversion(&request, op.local_type, op.kernel)
    if result == 0 and op.kind == SKIFF_FENCE_PEER and op.target.info.device:
        return fail(EINVAL, "the signal of a fence on the peer's transfers needs a host window")
    return result or (check_call(op) if op.kernel != NULL else 0)


cdef int op_select_path(Op* op) noexcept nogil:
    """Checks the op, picks its path, and records an event on its buffer's stream."""
    cdef int result = op_check(op)
    if result < 0 or op.kind >= SKIFF_FENCE:
        return result
    choose_path(op)
    if op.local.device != NULL and op.stream != SKIFF_NO_STREAM:
        return op.local.device.ops.record_event(op.local.device, op.stream, &op.event)
    return 0
