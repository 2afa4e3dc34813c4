"""Lists the devices, and finds them by name or by address."""
from libc.errno cimport EBADF, EINVAL, ENODEV, ENOENT
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strcmp, strcpy, strlen, strncmp

from pyx.base.cgroup cimport cgroup_memory, host_memory_size
from pyx.base.errors cimport fail, last_error, struct_export, struct_import
from pyx.base.system cimport core_count
from pyx.base.text cimport text_join
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.api cimport (
    SKIFF_CUDA, SKIFF_HOST, SKIFF_MAX_TEXT, SKIFF_NO_STREAM, SKIFF_OPENCL, skiff_device_info,
)
from pyx.memory.cuda.context cimport is_cuda
from pyx.memory.cuda.memory cimport cuda_ops
from pyx.memory.cuda.pinning cimport cuda_is_pinned, cuda_pin
from pyx.memory.host cimport Allocation, allocation_drop, allocation_hold
from pyx.memory.opencl.memory cimport opencl_ops


cdef const MemoryOps* memory_ops_of(unsigned code) noexcept nogil:
    if code == SKIFF_CUDA:
        return cuda_ops()
    return opencl_ops() if code == SKIFF_OPENCL else NULL


cdef int describe(size_t index, skiff_device_info* info) noexcept nogil:
    cdef const MemoryOps* ops
    cdef Device* device
    cdef unsigned code
    cdef int count
    memset(info, 0, sizeof(skiff_device_info))
    if index == 0:
        info.usable, info.memory = True, <uint64_t>min(host_memory_size(False), cgroup_memory())
        strcpy(info.name, "cpu")
        snprintf(info.detail, sizeof(info.detail), "host memory; cores: %d", core_count())
        return 0
    index -= 1
    for code in range(SKIFF_CUDA, SKIFF_OPENCL + 1):
        ops = memory_ops_of(code)
        count = ops.start()
        if count < 0 and index == 0:
            strcpy(info.name, ops.name)
            snprintf(info.detail, sizeof(info.detail), "%s", last_error())
            return 0
        if count > 0 and index < <size_t>count:
            device = ops.device_at(index)
            info.usable, info.memory = True, device.memory
            strcpy(info.name, device.name)
            strcpy(info.detail, device.model)
            return 0
        index -= max(count, 1)
    return fail(ENOENT, "there are no more devices")


cdef public int skiff_device_at(size_t index, skiff_device_info* out) noexcept nogil:
    cdef skiff_device_info info
    return describe(index, &info) or struct_export(out, &info, sizeof(info))


cdef int fail_unknown(const char* name) noexcept nogil:
    cdef char names[SKIFF_MAX_TEXT]
    cdef char why[SKIFF_MAX_TEXT + 4]
    cdef skiff_device_info info
    cdef size_t index = 0
    names[0] = why[0] = 0
    while describe(index, &info) == 0:
        if info.usable:
            text_join(names, sizeof(names), ", ", info.name)
        elif strncmp(name, info.name, strlen(info.name)) == 0:
            snprintf(why, sizeof(why), " (%s)", info.detail)
        index += 1
    return fail(ENOENT, "there is no device called '%.64s'%s; the devices are: %s", name, why,
                names)


cdef int device_named(const char* name, Device** device) noexcept nogil:
    cdef const MemoryOps* ops
    cdef unsigned code
    cdef int count, ordinal
    device[0] = NULL
    if name == NULL or strcmp(name, "cpu") == 0:
        return 0
    for code in range(SKIFF_CUDA, SKIFF_OPENCL + 1):
        ops = memory_ops_of(code)
        count = ops.start() if strncmp(name, ops.name, strlen(ops.name)) == 0 else 0
        if count == -EBADF:
            return count
        for ordinal in range(count):
            if strcmp(name, ops.name) == 0 or strcmp(name, ops.device_at(ordinal).name) == 0:
                device[0] = ops.device_at(ordinal)
                return 0
    return fail_unknown(name)


cdef int place_read(const skiff_place* given, const void* memory, int64_t low, int64_t high,
                    Address* address, void** stream) noexcept nogil:
    cdef skiff_place place
    address[0] = Address(NULL, NULL, <char*>memory)
    stream[0] = SKIFF_NO_STREAM
    if given == NULL:
        return 0
    if struct_import(&place, sizeof(place), given) < 0:
        return -EINVAL
    if place.kind == SKIFF_HOST:
        return 0
    cdef const MemoryOps* ops = memory_ops_of(place.kind)
    if ops == NULL:
        return fail(EINVAL, "a place's kind must be SKIFF_HOST, SKIFF_CUDA or SKIFF_OPENCL, not %u",
                    place.kind)
    cdef int result = ops.start()
    if result >= 0:
        result = ops.locate(&place, address.at, low, high, &address.device)
    if result < 0:
        return -EINVAL if result == -ENODEV else result
    if place.kind == SKIFF_OPENCL:
        address.buffer = place.buffer
    if place.kind == SKIFF_CUDA or place.stream != NULL:
        stream[0] = place.stream
    return 0


cdef public int skiff_device_of(const skiff_place* place, const void* memory,
                                char* name) noexcept nogil:
    cdef Address address
    cdef void* stream
    if name == NULL:
        return fail(EINVAL, "skiff_device_of needs somewhere to store the name")
    cdef int result = place_read(place, memory, 0, memory != NULL, &address, &stream)
    if result == 0:
        strcpy(name, <const char*>"cpu" if address.device == NULL else &address.device.name[0])
    return result


cdef bint host_memory_pin(Device* device, const void* memory, uint64_t length) noexcept nogil:
    cdef Allocation* allocation = allocation_hold(memory, length)
    cdef bint pinned = False
    if allocation != NULL:
        pinned = cuda_pin(device, allocation) if is_cuda(device) else device.is_cpu
        allocation_drop(allocation)
    return pinned or (is_cuda(device) and cuda_is_pinned(memory, length))


cdef void release_now(void* context, int unused) noexcept nogil:
    cdef Address* memory = <Address*>context
    memory.device.ops.release(memory)
    free(memory)


cdef void device_release_later(const Address* memory) noexcept nogil:
    """Frees memory on a pool thread, since a driver may first wait for the device."""
    cdef Address* copy = <Address*>malloc(sizeof(Address)) if memory.device != NULL else NULL
    if copy != NULL:
        copy[0] = memory[0]
        if thread_pool_run(release_now, copy, 0) < 0:
            release_now(copy, 0)
