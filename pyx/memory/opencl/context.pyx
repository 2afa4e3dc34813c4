"""Finds the OpenCL devices, and keeps their contexts."""
from libc.errno cimport EINVAL, ENODEV
from libc.stdint cimport UINT32_MAX, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport strcmp

from pyx.base.errors cimport fail, fail_memory
from pyx.base.text cimport text_trim
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.memory.driver cimport Driver, Shield, driver_start, shield_lower, shield_raise
from pyx.memory.opencl.api cimport (
    CL_CONTEXT_DEVICES, CL_CONTEXT_PLATFORM, CL_DEVICE_DOUBLE_FP_CONFIG, CL_DEVICE_GLOBAL_MEM_SIZE,
    CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_NAME, CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PLATFORM,
    CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU, CL_PLATFORM_NAME, CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE,
    MAX_OPENCL_DEVICES, cl, opencl_check, opencl_fact, opencl_load, opencl_text,
)
from pyx.memory.opencl.memory cimport opencl_ops


cdef enum:
    LONGEST_NAME = 240

cdef Driver driver
cdef Accelerator* listed[MAX_OPENCL_DEVICES]
cdef unsigned listed_count
cdef pthread_mutex_t lock  # for changes; readers need none
cdef Accelerator* known  # the listed ones too


cdef uint64_t fact_of(void* id, unsigned name) noexcept nogil:
    return opencl_fact(cl().GetDeviceInfo, id, name)


cdef Accelerator* add_device(void* id, unsigned ordinal, void* context) noexcept nogil:
    cdef char model[LONGEST_NAME]
    cdef char platform[LONGEST_NAME]
    cdef Accelerator* accelerator = <Accelerator*>calloc(1, sizeof(Accelerator))
    if accelerator == NULL:
        return NULL
    cdef Device* device = &accelerator.device
    accelerator.id, accelerator.context, accelerator.next = id, context, known
    device.ops, device.ordinal = opencl_ops(), ordinal
    device.memory = fact_of(id, CL_DEVICE_GLOBAL_MEM_SIZE)
    device.units = max(fact_of(id, CL_DEVICE_MAX_COMPUTE_UNITS), <uint64_t>1)
    device.is_cpu = fact_of(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU != 0
    device.has_doubles = fact_of(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0
    opencl_text(cl().GetDeviceInfo, id, CL_DEVICE_NAME, model, sizeof(model))
    opencl_text(cl().GetPlatformInfo, <void*>fact_of(id, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME,
                platform, sizeof(platform))
    snprintf(device.name, sizeof(device.name), "opencl:%u", ordinal)
    snprintf(device.model, sizeof(device.model), "%s (%s)", text_trim(model), platform)
    atomic_set_pointer(&known, accelerator)
    return accelerator


cdef int list_platform(void* platform) noexcept nogil:
    global listed_count
    cdef char name[LONGEST_NAME]
    cdef void* ids[MAX_OPENCL_DEVICES]
    cdef unsigned count = 0
    cdef unsigned at
    opencl_text(cl().GetPlatformInfo, platform, CL_PLATFORM_NAME, name, sizeof(name))
    # Skiff's own platform stands for other processes' devices.
    if (strcmp(name, "Skiff") == 0
            or cl().GetDeviceIDs(platform, UINT32_MAX, MAX_OPENCL_DEVICES, ids, &count) != 0):
        return 0
    for at in range(min(count, MAX_OPENCL_DEVICES - listed_count)):
        listed[listed_count] = add_device(ids[at], listed_count, NULL)
        if listed[listed_count] == NULL:
            return fail_memory()
        listed_count += 1
    return 0


cdef int discover() noexcept nogil:
    cdef void* platforms[MAX_OPENCL_DEVICES]
    cdef unsigned count = 0
    cdef unsigned at
    if opencl_load() < 0:
        return -ENODEV
    if cl().GetPlatformIDs(MAX_OPENCL_DEVICES, platforms, &count) != 0:
        count = 0
    for at in range(min(count, <unsigned>MAX_OPENCL_DEVICES)):
        if list_platform(platforms[at]) < 0:
            return -ENODEV
    if listed_count == 0:
        return fail(ENODEV, "no OpenCL driver shows a device; install your vendor's, or PoCL for "
                    "the CPU (on Debian, pocl-opencl-icd)")
    return listed_count


cdef int opencl_start() noexcept nogil:
    return driver_start(&driver, "OpenCL", discover)


cdef Device* opencl_device_at(unsigned ordinal) noexcept nogil:
    return &listed[ordinal].device


cdef int make_queue(Accelerator* accelerator, void** queue) noexcept nogil:
    cdef size_t platform = fact_of(accelerator.id, CL_DEVICE_PLATFORM)
    cdef size_t[3] properties = [CL_CONTEXT_PLATFORM, platform, 0]
    cdef int status = 0
    cdef Shield shield
    shield_raise(&shield)
    if accelerator.context == NULL:
        atomic_set_pointer(&accelerator.context,
                           cl().CreateContext(properties, 1, &accelerator.id, NULL, NULL, &status))
    if status == 0:
        atomic_set_pointer(queue,
                           cl().CreateCommandQueue(accelerator.context, accelerator.id, 0, &status))
    shield_lower(&shield)
    return opencl_check(status, "open the device")


cdef int opencl_open(Device* device) noexcept nogil:
    cdef Accelerator* accelerator = <Accelerator*>device
    cdef int result = min(opencl_start(), 0)
    if result < 0 or atomic_get_pointer(&accelerator.zeroing_queue) != NULL:
        return result
    pthread_mutex_lock(&lock)
    if accelerator.zeroing_queue == NULL:
        result = make_queue(accelerator, &accelerator.zeroing_queue)
    pthread_mutex_unlock(&lock)
    return result


cdef int opencl_open_queue(Device* device, void** queue) noexcept nogil:
    return opencl_open(device) or make_queue(<Accelerator*>device, queue)


cdef Accelerator* find_known(void* context, void* id) noexcept nogil:
    cdef Accelerator* accelerator = <Accelerator*>atomic_get_pointer(&known)
    while accelerator != NULL and (accelerator.id != id
                                   or atomic_get_pointer(&accelerator.context) != context):
        accelerator = accelerator.next
    return accelerator


cdef int ordinal_of(void* id) noexcept nogil:
    cdef unsigned ordinal
    while id != NULL:
        for ordinal in range(listed_count):
            if listed[ordinal].id == id:
                return ordinal
        id = <void*>fact_of(id, CL_DEVICE_PARENT_DEVICE)
    return fail(EINVAL, "the buffer's OpenCL device is not one that libOpenCL.so.1 lists; name "
                "its driver in /etc/OpenCL/vendors or OCL_ICD_VENDORS")


cdef int adopt(void* context, void* id, Device** device) noexcept nogil:
    cdef int ordinal = ordinal_of(id)
    if ordinal < 0:
        return ordinal
    pthread_mutex_lock(&lock)
    cdef Accelerator* accelerator = find_known(context, id)
    if accelerator == NULL:
        cl().RetainContext(context)
        accelerator = add_device(id, ordinal, context)
    pthread_mutex_unlock(&lock)
    device[0] = <Device*>accelerator
    return 0 if accelerator != NULL else fail_memory()


cdef int opencl_device_in(void* context, void* queue, Device** device) noexcept nogil:
    cdef void* ids[MAX_OPENCL_DEVICES]
    if (queue != NULL
            and <void*>opencl_fact(cl().GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT) == context):
        ids[0] = <void*>opencl_fact(cl().GetCommandQueueInfo, queue, CL_QUEUE_DEVICE)
    elif cl().GetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(ids), ids, NULL) != 0:
        return fail(EINVAL, "OpenCL does not say which device the buffer is on")
    device[0] = <Device*>find_known(context, ids[0])
    return 0 if device[0] != NULL else adopt(context, ids[0], device)
