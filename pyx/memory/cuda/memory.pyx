"""CUDA's MemoryOps table: finding, allocating and copying memory."""
from libc.errno cimport EINVAL, ENOMEM
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from pyx.base.errors cimport fail
from pyx.includes.api cimport SKIFF_CUDA, skiff_place
from pyx.includes.startup cimport at_load
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_OUT_OF_MEMORY, CU_MEMHOSTALLOC_PORTABLE, CU_MEMORYTYPE_DEVICE,
    CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, cu, cuda_check,
    cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport (
    PRIMARY, SECONDARY, Gpu, SavedContext, cuda_device_at, cuda_enter, cuda_leave, cuda_leave_with,
    cuda_open, cuda_start,
)
from pyx.memory.cuda.copy_kernel cimport Piece, copy_kernel_copy
from pyx.memory.cuda.events cimport cuda_add_events
from pyx.memory.cuda.functions cimport cuda_add_functions
from pyx.memory.cuda.modules cimport cuda_add_modules
from pyx.memory.cuda.nvrtc cimport cuda_add_compiler
from pyx.memory.cuda.queues cimport cuda_add_queues, queue_enter
from pyx.memory.cuda.work_context cimport cuda_defer, cuda_enter_for_work, cuda_run_deferred
from pyx.memory.memory_ops cimport Address, Device


cdef enum:
    ATTRIBUTE_COUNT = 6

# What the driver knows of an address. Narrower values fill the low bytes.
cdef struct PointerInfo:
    uint64_t type, ordinal, managed, context, start, size

cdef MemoryOps ops


cdef bint is_on_device(const char* memory, PointerInfo* info) noexcept nogil:
    cdef int[ATTRIBUTE_COUNT] attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE]
    cdef void* places[ATTRIBUTE_COUNT]
    cdef int at
    memset(info, 0, sizeof(PointerInfo))
    for at in range(ATTRIBUTE_COUNT):
        places[at] = <uint64_t*>info + at
    return (cu().PointerGetAttributes(ATTRIBUTE_COUNT, attributes, places, memory) == 0
            and (info.type == CU_MEMORYTYPE_DEVICE or info.managed != 0)
            and 0 <= <int>info.ordinal < cuda_start())


cdef bint extends_to(const char* first, const PointerInfo* info, const char* last) noexcept nogil:
    cdef PointerInfo other
    if <uint64_t>last - info.start < info.size:
        return True
    # An array in virtual memory may lie across several mappings.
    return (last >= first
            and not cuda_pointer_attribute(first, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
            and is_on_device(last, &other) and other.ordinal == info.ordinal)


cdef int locate(const skiff_place* place, const char* at, int64_t low, int64_t high,
                Device** out) noexcept nogil:
    cdef PointerInfo info
    if not is_on_device(at + low, &info):
        if high > low:
            return fail(EINVAL, "%p is not in a CUDA device's memory", at + low)
        out[0] = cuda_device_at(0)  # an empty array may have any address
        return 0
    if high > low and not extends_to(at + low, &info, at + high - 1):
        return fail(EINVAL, "the %ld bytes at %p run past the end of their CUDA allocation",
                    high - low, at + low)
    cdef Device* device = cuda_device_at(<int>info.ordinal)
    if info.context != 0 and not info.managed:
        if cuda_open(device) < 0 or <void*>info.context != (<Gpu*>device).contexts[PRIMARY]:
            return fail(EINVAL, "%p is not in the primary context of %s, which is the one that "
                        "Skiff uses", at + low, device.name)
    out[0] = device
    return 0


cdef int allocate_pinned(Device* device, size_t length, char** out) noexcept nogil:
    cdef SavedContext saved
    return cuda_enter_for_work(device, &saved) or cuda_leave_with(&saved, cuda_check(
        cu().MemHostAlloc(out, length, CU_MEMHOSTALLOC_PORTABLE), "allocate pinned memory"))


cdef int allocate_zeros(void* stream, size_t length, char** memory) noexcept nogil:
    cdef int status = cu().MemAlloc(memory, length)
    if status == 0:
        status = cu().MemsetD8Async(memory[0], 0, length, stream) or cu().StreamSynchronize(stream)
        if status != 0:
            cu().MemFree(memory[0])
    return status


cdef int allocate_in(Device* device, int which, size_t length, Address* out) noexcept nogil:
    cdef void* stream = (<Gpu*>device).zeroing_streams[which]
    cdef char* memory = NULL
    cdef int status = allocate_zeros(stream, max(length, <size_t>1), &memory)
    if status == 0:
        out[0] = Address(device, NULL, memory)
    elif status == CUDA_ERROR_OUT_OF_MEMORY or length > device.memory:
        return fail(ENOMEM, "%s has no room for %zu more bytes; it has %lu in all", device.name,
                    length, device.memory)
    return cuda_check(status, "allocate memory")


cdef int allocate(Device* device, size_t length, Address* out) noexcept nogil:
    cdef SavedContext saved
    cdef int result = (cuda_enter(device, &saved)
                       or cuda_leave_with(&saved, allocate_in(device, PRIMARY, length, out)))
    if result == -ENOMEM and cuda_run_deferred(device):
        return allocate(device, length, out)
    return result


cdef int allocate_scratch(Device* device, size_t length, Address* out) noexcept nogil:
    cdef SavedContext saved
    return (cuda_enter_for_work(device, &saved)
            or cuda_leave_with(&saved, allocate_in(device, saved.which, length, out)))


cdef void release_now(void* memory, int ordinal) noexcept nogil:
    cdef SavedContext saved
    if cuda_enter(cuda_device_at(ordinal), &saved) == 0:
        cu().MemFree(<char*>memory)
        cuda_leave(&saved)


cdef void release(const Address* memory) noexcept nogil:
    cuda_defer(<Device*>memory.device, release_now, <void*>memory.at, memory.device.ordinal)


cdef int queue_copy(void* stream, const Address* target, const Address* source,
                    size_t length) noexcept nogil:
    if source.device == NULL:
        return cuda_check(cu().MemcpyHtoDAsync(target.at, source.at, length, stream), "copy")
    if target.device == NULL:
        return cuda_check(cu().MemcpyDtoHAsync(target.at, source.at, length, stream), "copy")
    if target.device == source.device:
        return cuda_check(cu().MemcpyDtoDAsync(target.at, source.at, length, stream), "copy")
    if target.device.ops != source.device.ops:
        return fail(EINVAL, "%s cannot copy straight from %s", target.device.name,
                    source.device.name)
    return cuda_open(target.device) or cuda_open(source.device) or cuda_check(
        cu().MemcpyPeerAsync(target.at, (<Gpu*>target.device).contexts[PRIMARY], source.at,
                             (<Gpu*>source.device).contexts[PRIMARY], length, stream),
        "copy between devices")


cdef char* kernel_address(const Device* device, const Address* memory) noexcept nogil:
    """Where the device's kernels find the memory, or NULL if they cannot."""
    if memory.device != NULL:
        return <char*>memory.at if memory.device == device else NULL
    return <char*>cuda_pointer_attribute(memory.at, CU_POINTER_ATTRIBUTE_DEVICE_POINTER)


cdef int copy_in(Device* device, int which, void* stream, const Address* target,
                 const Address* source, size_t length) noexcept nogil:
    """A memcpy also locks the context that owns the memory, so the secondary one uses a kernel."""
    cdef Piece piece = Piece(NULL, NULL, length)
    if which == SECONDARY:
        piece.target, piece.source = kernel_address(device, target), kernel_address(device, source)
    if piece.target == NULL or piece.source == NULL:
        return queue_copy(stream, target, source, length)
    return copy_kernel_copy(device, which, stream, piece)


cdef int copy(Device* device, void* queue, const Address* target, const Address* source,
              size_t length) noexcept nogil:
    cdef SavedContext saved
    cdef void* stream = NULL
    return queue_enter(queue, &saved, &stream) or cuda_leave_with(
        &saved, copy_in(device, saved.which, stream, target, source, length))


cdef int clear(Device* device, void* queue, const Address* target, size_t length) noexcept nogil:
    cdef SavedContext saved
    cdef void* stream = NULL
    return queue_enter(queue, &saved, &stream) or cuda_leave_with(
        &saved, copy_kernel_copy(device, SECONDARY, stream, Piece(<char*>target.at, NULL, length))
        if saved.which == SECONDARY
        else cuda_check(cu().MemsetD8Async(target.at, 0, length, stream), "clear memory"))


cdef at_load fill_table() noexcept nogil:
    ops.code = SKIFF_CUDA
    ops.name = "cuda"
    ops.start = cuda_start
    ops.device_at = cuda_device_at
    ops.locate = locate
    ops.allocate_pinned = allocate_pinned
    ops.allocate = allocate
    ops.allocate_scratch = allocate_scratch
    ops.release = release
    ops.copy = copy
    ops.clear = clear
    cuda_add_events(&ops)
    cuda_add_queues(&ops)
    cuda_add_compiler(&ops)
    cuda_add_modules(&ops)
    cuda_add_functions(&ops)


cdef const MemoryOps* cuda_ops() noexcept nogil:
    return &ops
