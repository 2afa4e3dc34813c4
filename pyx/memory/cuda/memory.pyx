"""CUDA's MemoryOps table: allocation, copies, and the events that follow a program's streams."""
from libc.errno cimport EBUSY, EINVAL, ENOMEM
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.api cimport SKIFF_CUDA, skiff_place
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_READY, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
    CU_EVENT_DISABLE_TIMING, CU_MEMHOSTALLOC_PORTABLE, CU_MEMORYTYPE_DEVICE,
    CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, cu, cuda_check, cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport (
    Gpu, SavedContext, cuda_device_at, cuda_enter, cuda_leave, cuda_leave_with, cuda_open,
    cuda_start,
)
from pyx.memory.cuda.functions cimport cuda_add_functions
from pyx.memory.cuda.nvrtc cimport cuda_add_compiler
from pyx.memory.cuda.queues cimport cuda_add_queues, queue_stream
from pyx.memory.memory_ops cimport Address, Device


cdef enum:
    ATTRIBUTE_COUNT = 6

# What the driver knows of an address. Narrower values fill the low bytes.
cdef struct PointerInfo:
    uint64_t type, ordinal, managed, context, start, size

cdef struct PooledEvent:
    PooledEvent* next
    void* event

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
        if cuda_open(device) < 0 or <void*>info.context != (<Gpu*>device).context:
            return fail(EINVAL, "%p is not in the primary context of %s, which is the one that "
                        "Skiff uses", at + low, device.name)
    out[0] = device
    return 0


cdef int allocate_pinned(Device* device, size_t length, char** out) noexcept nogil:
    cdef SavedContext saved
    return cuda_enter(device, &saved) or cuda_leave_with(&saved, cuda_check(
        cu().MemHostAlloc(out, length, CU_MEMHOSTALLOC_PORTABLE), "allocate pinned memory"))


cdef int allocate_zeros(Gpu* gpu, size_t length, char** memory) noexcept nogil:
    cdef int status = cu().MemAlloc(memory, length)
    if status == 0:
        status = (cu().MemsetD8Async(memory[0], 0, length, gpu.zeroing_stream)
                  or cu().StreamSynchronize(gpu.zeroing_stream))
        if status != 0:
            cu().MemFree(memory[0])
    return status


cdef int allocate(Device* device, size_t length, Address* out) noexcept nogil:
    cdef SavedContext saved
    cdef char* memory = NULL
    cdef int status = cuda_enter(device, &saved)
    if status < 0:
        return status
    status = allocate_zeros(<Gpu*>device, max(length, <size_t>1), &memory)
    cuda_leave(&saved)
    if status == 0:
        out[0] = Address(device, NULL, memory)
    elif status == CUDA_ERROR_OUT_OF_MEMORY or length > device.memory:
        return fail(ENOMEM, "%s has no room for %zu more bytes; it has %lu in all", device.name,
                    length, device.memory)
    return cuda_check(status, "allocate memory")


cdef void release(const Address* memory) noexcept nogil:
    cdef SavedContext saved
    if cuda_enter(memory.device, &saved) == 0:
        cu().MemFree(memory.at)
        cuda_leave(&saved)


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
        cu().MemcpyPeerAsync(target.at, (<Gpu*>target.device).context, source.at,
                             (<Gpu*>source.device).context, length, stream),
        "copy between devices")


cdef int copy(Device* device, void* queue, const Address* target, const Address* source,
              size_t length) noexcept nogil:
    cdef SavedContext saved
    cdef void* stream = NULL
    return cuda_enter(device, &saved) or cuda_leave_with(
        &saved, queue_stream(queue, &stream) or queue_copy(stream, target, source, length))


cdef int clear(Device* device, void* queue, const Address* target, size_t length) noexcept nogil:
    cdef SavedContext saved
    cdef void* stream = NULL
    return cuda_enter(device, &saved) or cuda_leave_with(
        &saved, queue_stream(queue, &stream)
        or cuda_check(cu().MemsetD8Async(target.at, 0, length, stream), "clear memory"))


cdef void release_event(Device* device, void* pooled) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    if pooled == NULL or cuda_start() < 0:
        return
    pthread_mutex_lock(&gpu.events_lock)
    (<PooledEvent*>pooled).next = <PooledEvent*>gpu.idle_events
    gpu.idle_events = pooled
    pthread_mutex_unlock(&gpu.events_lock)


cdef int record(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int status = 0
    pthread_mutex_lock(&gpu.events_lock)
    cdef PooledEvent* pooled = <PooledEvent*>gpu.idle_events
    if pooled != NULL:
        gpu.idle_events = pooled.next
    pthread_mutex_unlock(&gpu.events_lock)
    if pooled == NULL:
        pooled = <PooledEvent*>calloc(1, sizeof(PooledEvent))
        if pooled == NULL:
            return fail_memory()
    if pooled.event == NULL:
        status = cu().EventCreate(&pooled.event, CU_EVENT_DISABLE_TIMING)
    status = status or cu().EventRecord(pooled.event, stream)
    if status == 0:
        out[0] = pooled
    else:
        release_event(&gpu.device, pooled)
    return cuda_check(status, "follow the array's stream, which must be of the array's device")


cdef int record_if_busy(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int capturing = False
    cdef int status = cu().StreamIsCapturing(stream, &capturing)
    if status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or (status == 0 and capturing):
        # Even a query would spoil the capture.
        return fail(EBUSY, "the array's stream is being captured into a CUDA graph; name another")
    status = status or cu().StreamQuery(stream)
    if status == CUDA_ERROR_NOT_READY:
        return record(gpu, stream, out)
    return cuda_check(status, "follow the array's stream")


cdef int record_event(Device* device, void* stream, void** out) noexcept nogil:
    cdef SavedContext saved
    out[0] = NULL
    return (cuda_enter(device, &saved)
            or cuda_leave_with(&saved, record_if_busy(<Gpu*>device, stream, out)))


cdef int query_event(Device* device, void* pooled) noexcept nogil:
    cdef SavedContext saved
    cdef int status = cuda_enter(device, &saved)
    if status < 0:
        return status
    status = cu().EventQuery((<PooledEvent*>pooled).event)
    cuda_leave(&saved)
    if status == CUDA_ERROR_NOT_READY:
        return 0
    return cuda_check(status, "finish the work on the array's stream") or 1


cdef at_load fill_table() noexcept nogil:
    ops.code = SKIFF_CUDA
    ops.name = "cuda"
    ops.start = cuda_start
    ops.device_at = cuda_device_at
    ops.locate = locate
    ops.allocate_pinned = allocate_pinned
    ops.allocate = allocate
    ops.release = release
    ops.copy = copy
    ops.clear = clear
    ops.record_event = record_event
    ops.query_event = query_event
    ops.release_event = release_event
    cuda_add_queues(&ops)
    cuda_add_compiler(&ops)
    cuda_add_functions(&ops)


cdef const MemoryOps* cuda_ops() noexcept nogil:
    return &ops
