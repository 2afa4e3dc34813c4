"""Finds the CUDA devices, and makes their contexts current."""
from libc.errno cimport ENODEV
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.atomic cimport atomic_add, atomic_get_pointer, atomic_set_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_INITIALIZED, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_NON_BLOCKING, cu, cuda_check, cuda_explain, cuda_load,
)
from pyx.memory.cuda.memory cimport cuda_ops
from pyx.memory.driver cimport (
    Driver, SignalState, driver_start, signal_state_restore, signal_state_save,
)

cdef Driver driver
cdef Gpu* gpus
cdef int version


cdef int attribute_of(const Gpu* gpu, int attribute) noexcept nogil:
    cdef int value = 0
    cu().DeviceGetAttribute(&value, attribute, gpu.handle)
    return value


cdef int describe(Gpu* gpu, int ordinal) noexcept nogil:
    cdef Device* device = &gpu.device
    cdef size_t memory = 0
    cdef int status = (cu().DeviceGet(&gpu.handle, ordinal)
                       or cu().DeviceGetName(device.model, sizeof(device.model) - 1, gpu.handle)
                       or cu().DeviceGetUuid(device.identity, gpu.handle)
                       or cu().DeviceTotalMem(&memory, gpu.handle))
    snprintf(device.name, sizeof(device.name), "cuda:%d", ordinal)
    device.ops, device.ordinal, device.memory = cuda_ops(), ordinal, memory
    device.has_doubles = True
    device.units = max(attribute_of(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 1)
    gpu.architecture = (10 * attribute_of(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
                        + attribute_of(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))
    gpu.max_shared_bytes = attribute_of(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    return cuda_check(status, "describe a device")


cdef int discover() noexcept nogil:
    global gpus
    cdef int count = 0
    cdef int ordinal
    if cuda_load() < 0:
        return -ENODEV
    cdef int status = cu().Init(0) or cu().DriverGetVersion(&version) or cu().DeviceGetCount(&count)
    if status == CUDA_ERROR_NOT_INITIALIZED:
        return fail(ENODEV, "CUDA did not start (%s), as happens in a child forked after its first "
                    "use; start the process afresh", cuda_explain(status))
    if status != 0:
        return cuda_check(status, "start")
    if count == 0:
        return fail(ENODEV, "NVIDIA's driver shows no device")
    gpus = <Gpu*>calloc(count, sizeof(Gpu))
    if gpus == NULL:
        return fail_memory()
    for ordinal in range(count):
        if describe(&gpus[ordinal], ordinal) < 0:
            return -ENODEV
    return count


cdef int cuda_start() noexcept nogil:
    return driver_start(&driver, "CUDA", discover)


cdef Device* cuda_device_at(unsigned ordinal) noexcept nogil:
    return &gpus[ordinal].device


cdef int cuda_major_version() noexcept nogil:
    return version // 1000


cdef bint cuda_is_in_use(const Device* device) noexcept nogil:
    cdef unsigned flags
    cdef int is_active = False
    cu().DevicePrimaryCtxGetState((<const Gpu*>device).handle, &flags, &is_active)
    return is_active


cdef int make_context(Gpu* gpu, int which) noexcept nogil:
    cdef void* context = NULL
    cdef void* popped
    cdef SignalState signals
    cdef int status, capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED
    signal_state_save(&signals)
    cu().ThreadExchangeStreamCaptureMode(&capture_mode)
    if which == PRIMARY:
        status = cu().DevicePrimaryCtxRetain(&context, gpu.handle) or cu().CtxPushCurrent(context)
    else:
        status = cu().CtxCreate(&context, 0, gpu.handle)
    if status == 0:
        status = cu().StreamCreate(&gpu.zeroing_streams[which], CU_STREAM_NON_BLOCKING)
        cu().CtxPopCurrent(&popped)
    cu().ThreadExchangeStreamCaptureMode(&capture_mode)
    signal_state_restore(&signals)
    if status == 0:
        atomic_set_pointer(&gpu.contexts[which], context)
    return cuda_check(status, <const char*>"open the device" if which == PRIMARY else <const char*>(
        "make the context in which Skiff works while a stream waits for an enqueued call"))


cdef int open_context(Gpu* gpu, int which) noexcept nogil:
    cdef int result = min(cuda_start(), 0)
    if result < 0 or atomic_get_pointer(&gpu.contexts[which]) != NULL:
        return result
    pthread_mutex_lock(&gpu.opening_lock)
    if gpu.contexts[which] == NULL:
        result = make_context(gpu, which)
    pthread_mutex_unlock(&gpu.opening_lock)
    return result


cdef int cuda_open(Device* device) noexcept nogil:
    return open_context(<Gpu*>device, PRIMARY)


cdef int cuda_enter_context(Device* device, int which, SavedContext* saved) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    cdef void* current = NULL
    cdef int result = open_context(gpu, which)
    if result < 0:
        return result
    cu().CtxGetCurrent(&current)
    saved.which, saved.users, saved.pushed = which, NULL, current != gpu.contexts[which]
    if saved.pushed:
        result = cuda_check(cu().CtxPushCurrent(gpu.contexts[which]), "use the device")
    if result == 0:
        # Otherwise our waits and allocations would spoil a graph that the program is capturing.
        saved.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED
        cu().ThreadExchangeStreamCaptureMode(&saved.capture_mode)
    return result


cdef void cuda_leave(SavedContext* saved) noexcept nogil:
    cdef void* popped
    cu().ThreadExchangeStreamCaptureMode(&saved.capture_mode)
    if saved.pushed:
        cu().CtxPopCurrent(&popped)
    if saved.users != NULL:
        atomic_add(saved.users, -1)
