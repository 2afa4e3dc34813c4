"""Finds the OpenCL devices, and keeps their contexts."""
from libc.errno cimport EINVAL, ENODEV
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport strcmp

from pyx.base.errors cimport fail, fail_memory
from pyx.base.text cimport text_trim
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.opencl cimport *
from pyx.memory.driver cimport (
    Driver, SignalState, driver_start, signal_state_restore, signal_state_save,
)
from pyx.memory.opencl.api cimport (
    MAX_OPENCL_DEVICES, cl, opencl_check, opencl_load, opencl_number, opencl_text,
)
from pyx.memory.opencl.memory cimport opencl_ops


cdef enum:
    MAX_NAME = 240

cdef Driver driver
cdef OpenClDevice* listed[MAX_OPENCL_DEVICES]
cdef unsigned listed_count
cdef pthread_mutex_t lock  # for changes; readers need none
cdef OpenClDevice* known  # includes the listed ones


cdef uint64_t device_number(void* id, unsigned name) noexcept nogil:
    return opencl_number(<void*>cl().clGetDeviceInfo, id, name)


cdef OpenClDevice* add_device(void* id, unsigned ordinal, void* context) noexcept nogil:
    cdef char model[MAX_NAME]
    cdef char platform[MAX_NAME]
    cdef OpenClDevice* opencl = <OpenClDevice*>calloc(1, sizeof(OpenClDevice))
    if opencl == NULL:
        return NULL
    cdef Device* device = &opencl.device
    opencl.id, opencl.context, opencl.next = id, context, known
    device.ops, device.ordinal = opencl_ops(), ordinal
    device.memory = device_number(id, CL_DEVICE_GLOBAL_MEM_SIZE)
    device.units = max(device_number(id, CL_DEVICE_MAX_COMPUTE_UNITS), <uint64_t>1)
    device.is_cpu = device_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU != 0
    device.has_doubles = device_number(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0
    opencl_text(<void*>cl().clGetDeviceInfo, id, CL_DEVICE_NAME, model, sizeof(model))
    opencl_text(<void*>cl().clGetPlatformInfo, <void*>device_number(id, CL_DEVICE_PLATFORM),
                CL_PLATFORM_NAME, platform, sizeof(platform))
    snprintf(device.name, sizeof(device.name), "opencl:%u", ordinal)
    snprintf(device.model, sizeof(device.model), "%s (%s)", text_trim(model), platform)
    atomic_set_pointer(&known, opencl)
    return opencl


cdef int list_platform(void* platform) noexcept nogil:
    global listed_count
    cdef char name[MAX_NAME]
    cdef cl_device_id ids[MAX_OPENCL_DEVICES]
    cdef unsigned count = 0
    cdef unsigned at
    opencl_text(<void*>cl().clGetPlatformInfo, platform, CL_PLATFORM_NAME, name, sizeof(name))
    # Skiff's own platform stands for other processes' devices.
    if (strcmp(name, SKIFF_PLATFORM_NAME) == 0
            or cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_OPENCL_DEVICES, ids, &count)
            != 0):
        return 0
    for at in range(min(count, MAX_OPENCL_DEVICES - listed_count)):
        listed[listed_count] = add_device(ids[at], listed_count, NULL)
        if listed[listed_count] == NULL:
            return fail_memory()
        listed_count += 1
    return 0


cdef int discover() noexcept nogil:
    cdef cl_platform_id platforms[MAX_OPENCL_DEVICES]
    cdef unsigned count = 0
    cdef unsigned at
    if opencl_load() < 0:
        return -ENODEV
    if cl().clGetPlatformIDs(MAX_OPENCL_DEVICES, platforms, &count) != 0:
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


cdef int make_queue(OpenClDevice* opencl, void** queue) noexcept nogil:
    cdef cl_context_properties platform = device_number(opencl.id, CL_DEVICE_PLATFORM)
    cdef cl_context_properties[3] properties = [CL_CONTEXT_PLATFORM, platform, 0]
    cdef int status = 0
    cdef SignalState signals
    signal_state_save(&signals)
    if opencl.context == NULL:
        atomic_set_pointer(&opencl.context,
                           cl().clCreateContext(properties, 1, &opencl.id, NULL, NULL, &status))
    if status == 0:
        atomic_set_pointer(queue, cl().clCreateCommandQueue(opencl.context, opencl.id, 0, &status))
    signal_state_restore(&signals)
    return opencl_check(status, "open the device")


cdef int opencl_open(Device* device) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>device
    cdef int result = min(opencl_start(), 0)
    if result < 0 or atomic_get_pointer(&opencl.zeroing_queue) != NULL:
        return result
    pthread_mutex_lock(&lock)
    if opencl.zeroing_queue == NULL:
        result = make_queue(opencl, &opencl.zeroing_queue)
    pthread_mutex_unlock(&lock)
    return result


cdef int opencl_open_queue(Device* device, void** queue) noexcept nogil:
    return opencl_open(device) or make_queue(<OpenClDevice*>device, queue)


cdef OpenClDevice* find_known(void* context, void* id) noexcept nogil:
    cdef OpenClDevice* opencl = <OpenClDevice*>atomic_get_pointer(&known)
    while opencl != NULL and (opencl.id != id or atomic_get_pointer(&opencl.context) != context):
        opencl = opencl.next
    return opencl


cdef int ordinal_of(void* id) noexcept nogil:
    cdef unsigned ordinal
    while id != NULL:
        for ordinal in range(listed_count):
            if listed[ordinal].id == id:
                return ordinal
        id = <void*>device_number(id, CL_DEVICE_PARENT_DEVICE)
    return fail(EINVAL, "the buffer's OpenCL device is not one that libOpenCL.so.1 lists; name "
                "its driver in /etc/OpenCL/vendors or OCL_ICD_VENDORS")


cdef int add_in_context(void* context, void* id, Device** device) noexcept nogil:
    cdef int ordinal = ordinal_of(id)
    if ordinal < 0:
        return ordinal
    pthread_mutex_lock(&lock)
    cdef OpenClDevice* opencl = find_known(context, id)
    if opencl == NULL:
        cl().clRetainContext(context)
        opencl = add_device(id, ordinal, context)
    pthread_mutex_unlock(&lock)
    device[0] = <Device*>opencl
    return 0 if opencl != NULL else fail_memory()


cdef int opencl_device_in(void* context, void* queue, Device** device) noexcept nogil:
    cdef cl_device_id ids[MAX_OPENCL_DEVICES]
    if (queue != NULL and <void*>opencl_number(<void*>cl().clGetCommandQueueInfo, queue,
                                               CL_QUEUE_CONTEXT) == context):
        ids[0] = <void*>opencl_number(<void*>cl().clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE)
    elif cl().clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(ids), ids, NULL) != 0:
        return fail(EINVAL, "OpenCL does not say which device the buffer is on")
    device[0] = <Device*>find_known(context, ids[0])
    return 0 if device[0] != NULL else add_in_context(context, ids[0], device)
