"""The Skiff platform, its devices and sub-devices, and their info queries."""
from libc.stdint cimport intptr_t, uint32_t
from libc.stdio cimport snprintf, sscanf
from libc.string cimport memcpy, memset, strcspn, strspn, strstr

from forwarder.opencl.client.api.connect cimport has_servers, root_devices
from forwarder.opencl.client.core.channel cimport SyncRpc, rpc_start, rpc_wait
from forwarder.opencl.client.core.objects cimport check, drop, hold, lock_until_return, object_new
from forwarder.opencl.client.core.queries cimport (
    Query, give, give_int, give_long, give_pointer, give_record, give_text,
)
from forwarder.opencl.client.core.types cimport device_number
from forwarder.opencl.common.serialize cimport (
    Record, bytes_add, bytes_free, bytes_view, info_add, info_find, info_text, record_data,
)
from forwarder.opencl.protocol cimport (
    DEVICE_INFO, HANDLES, PARTITION, PROPERTIES, Request, request_of,
)
from pyx.includes.api cimport skiff_version
from pyx.includes.opencl cimport *


cdef extern from "forwarder/opencl/client/dispatch.h" nogil:
    const void* const the_platform

cdef enum:
    MAX_TEXT = 4096
    KNOWN_TYPES = 31


cdef int check_platform(const void* platform) noexcept nogil:
    return 0 if platform == NULL or platform == <const void*>&the_platform else CL_INVALID_PLATFORM


cdef void give_list(const void* items, unsigned count, unsigned capacity, void* places,
                    unsigned* given) noexcept nogil:
    if places != NULL:
        memcpy(places, items, min(count, capacity) * sizeof(void*))
    if given != NULL:
        given[0] = count


cdef inline bint is_bad_list(unsigned capacity, void* places, unsigned* given) noexcept nogil:
    return capacity == 0 if places != NULL else given == NULL


cdef public int icd_GetPlatformIDs(unsigned capacity, void** platforms,
                                   unsigned* count) noexcept nogil:
    lock_until_return()
    cdef const void* platform = &the_platform
    cdef bint present = has_servers()
    if is_bad_list(capacity, platforms, count):
        return CL_INVALID_VALUE
    give_list(&platform, present, capacity, platforms, count)
    return 0 if present else CL_PLATFORM_NOT_FOUND_KHR


cdef public int icd_GetPlatformInfo(void* platform, unsigned name, size_t capacity, void* value,
                                    size_t* size) noexcept nogil:
    cdef Query query = Query(capacity, value, size)
    cdef char text[MAX_TEXT]
    if check_platform(platform):
        return CL_INVALID_PLATFORM
    if name == CL_PLATFORM_VERSION:
        snprintf(text, sizeof(text), "OpenCL 1.2 Skiff %s", skiff_version())
        return give_text(query, text)
    if name == CL_PLATFORM_PROFILE:
        return give_text(query, "FULL_PROFILE")
    if name == CL_PLATFORM_EXTENSIONS:
        return give_text(query, "cl_khr_icd")
    if name in (CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_ICD_SUFFIX_KHR):
        return give_text(query, SKIFF_PLATFORM_NAME)
    return CL_INVALID_VALUE


cdef void destroy(void* object) noexcept nogil:
    bytes_free(&(<Device*>object).info)
    drop((<Device*>object).parent)


cdef Device* device_new(Node* node, Device* parent) noexcept nogil:
    cdef Device* device = <Device*>object_new(sizeof(Device), KIND_DEVICE, destroy)
    if device != NULL:
        device.node, device.parent, device.head.present = node, <Device*>hold(parent), node.bit
        if parent == NULL:
            device.head.destroy = NULL
    return device


cdef void device_describe(Device* device) noexcept nogil:
    cdef const Record* limits = info_find(&device.info, CL_DEVICE_MAX_WORK_ITEM_SIZES, 0)
    if limits != NULL:
        memcpy(device.group_limits, record_data(limits), min(limits.size, 3 * sizeof(size_t)))
    device.local_memory = device_number(device, CL_DEVICE_LOCAL_MEM_SIZE)
    device.alignment = max(device_number(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) // 8, <uint64_t>1)


cdef int devices_of_type(uint64_t type, Bytes* found) noexcept nogil:
    if type == 0 or (type != CL_DEVICE_TYPE_ALL and type & ~<uint64_t>KNOWN_TYPES):
        return CL_INVALID_DEVICE_TYPE
    cdef const Bytes* roots = root_devices()
    cdef Device* device
    cdef bint first = True
    cdef size_t at
    for at in range(roots.length // sizeof(Device*)):
        device = (<Device**>roots.data)[at]
        if device.node.lost:
            continue
        if type & (device_number(device, CL_DEVICE_TYPE) & ~CL_DEVICE_TYPE_DEFAULT
                   | (CL_DEVICE_TYPE_DEFAULT if first else 0)):
            bytes_add(found, &device, sizeof(device))
        first = False
    return CL_OUT_OF_HOST_MEMORY if found.failed else 0 if found.length else CL_DEVICE_NOT_FOUND


cdef public int icd_GetDeviceIDs(void* platform, uint64_t type, unsigned capacity, void** devices,
                                 unsigned* count) noexcept nogil:
    lock_until_return()
    cdef Bytes found = bytes_view(NULL, 0)
    cdef int status = check_platform(platform) or devices_of_type(type, &found)
    if status in (0, CL_DEVICE_NOT_FOUND) and is_bad_list(capacity, devices, count):
        status = CL_INVALID_VALUE
    elif status in (0, CL_DEVICE_NOT_FOUND):
        give_list(found.data, found.length // sizeof(void*), capacity, devices, count)
    bytes_free(&found)
    return status


cdef int give_extensions(Query query, const char* native) noexcept nogil:
    """Reports only extensions of the kernel language, which need no forwarding."""
    cdef const char* working = (
        " cl_khr_fp64 cl_khr_fp16 cl_amd_fp64 cl_khr_byte_addressable_store cl_khr_3d_image_writes"
        " cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics"
        " cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics"
        " cl_khr_int64_base_atomics cl_khr_int64_extended_atomics cl_nv_compiler_options"
        " cl_nv_pragma_unroll cl_amd_media_ops cl_amd_media_ops2 cl_amd_popcnt cl_amd_vec3 ")
    cdef char word[64]
    cdef char text[MAX_TEXT]
    cdef int length = 0, size
    text[0] = 0
    while native[0] and length < MAX_TEXT - <int>sizeof(word):
        native += strspn(native, " ")
        size = strcspn(native, " ")
        snprintf(word, sizeof(word), " %.*s ", size, native)
        if strstr(working, word):
            length += snprintf(&text[length], sizeof(word), "%.*s ", size, native)
        native += size
    text[max(length - 1, 0)] = 0
    return give_text(query, text)


cdef int give_version(Query query, const Device* device, unsigned name) noexcept nogil:
    """Reports 1.2 at most, followed by the native driver's own text."""
    cdef const char* native = info_text(&device.info, name, 0)
    cdef char text[MAX_TEXT]
    cdef int major = 0, minor = 0, rest = 0
    cdef const char* prefix = "OpenCL"
    if name == CL_DEVICE_OPENCL_C_VERSION:
        prefix = "OpenCL C"
    sscanf(native, "%*[^0-9]%d.%d %n", &major, &minor, &rest)
    minor = min(minor, 2) if major == 1 else 2
    snprintf(text, sizeof(text), "%s 1.%d %s", prefix, minor, native + rest)
    return give_text(query, text)


cdef public int icd_DescribeDevice(Device* device, unsigned name, Query query) noexcept nogil:
    if name == CL_DEVICE_PLATFORM:
        return give_pointer(query, &the_platform)
    if name == CL_DEVICE_PARENT_DEVICE:
        return give_pointer(query, device.parent)
    if name == CL_DEVICE_AVAILABLE and device.node.lost or name == CL_DEVICE_HOST_UNIFIED_MEMORY:
        return give_int(query, False)
    if name == CL_DEVICE_EXECUTION_CAPABILITIES:
        return give_long(query, CL_EXEC_KERNEL)
    if name == CL_DEVICE_QUEUE_PROPERTIES:
        return give_long(query, device_number(device, name) & QUEUE_PROPERTIES)
    if name == CL_DEVICE_DOUBLE_FP_CONFIG:  # in 1.2, that bit is for single precision alone
        return give_long(query, device_number(device, name) & ~CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
    if name == CL_DEVICE_EXTENSIONS:
        return give_extensions(query, info_text(&device.info, name, 0))
    if name == CL_DEVICE_VERSION or name == CL_DEVICE_OPENCL_C_VERSION:
        return give_version(query, device, name)
    if name == CL_DEVICE_PARTITION_TYPE and device.parent == NULL:
        return give(query, NULL, 0)
    return give_record(query, &device.info, name, 0)


# Sub-devices. One request counts them, and a second creates them.

cdef int request_partition(Device* device, const intptr_t* properties, Device** parts,
                           unsigned count, SyncRpc* call) noexcept nogil:
    cdef Request request = request_of(PARTITION, 0)
    cdef Bytes payload = bytes_view(NULL, 0)
    cdef size_t length = 2, at  # without the final zero
    if properties[0] == CL_DEVICE_PARTITION_BY_COUNTS:
        while properties[length - 1] != 0:
            length += 1
    elif properties[0] not in (CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN):
        length = 1
    # Two more zeros, in case the program ends a list of counts with only one.
    cdef Record* record = info_add(&payload, PROPERTIES, 0, NULL, (length + 2) * sizeof(intptr_t))
    if record != NULL:
        memset(record_data(record), 0, record.size)
        memcpy(record_data(record), properties, length * sizeof(intptr_t))
    record = info_add(&payload, HANDLES, 0, NULL, count * sizeof(uint32_t))
    for at in range(<size_t>count if record != NULL else 0):
        (<uint32_t*>record_data(record))[at] = parts[at].head.handle
    request.source.handle = device.head.handle
    rpc_start(device.node, request, &payload, call)
    bytes_free(&payload)
    return rpc_wait(call)


cdef int create_parts(Device* device, const intptr_t* properties, Device** parts,
                      unsigned count) noexcept nogil:
    cdef SyncRpc call
    cdef const Record* info
    cdef int status = 0
    cdef unsigned at
    call.response = bytes_view(NULL, 0)
    for at in range(count):
        parts[at] = device_new(device.node, device)
        status = status if parts[at] != NULL else CL_OUT_OF_HOST_MEMORY
    status = status or request_partition(device, properties, parts, count, &call)
    for at in range(count):
        info = info_find(&call.response, DEVICE_INFO, at)
        if status:
            drop(parts[at])
        elif info != NULL:
            bytes_add(&parts[at].info, record_data(info), info.size)
            device_describe(parts[at])
    bytes_free(&call.response)
    return status


cdef public int icd_CreateSubDevices(Device* device, const intptr_t* properties, unsigned capacity,
                                     Device** parts, unsigned* given) noexcept nogil:
    lock_until_return()
    cdef SyncRpc call
    if check(device, KIND_DEVICE) or properties == NULL:
        return check(device, KIND_DEVICE) or CL_INVALID_VALUE
    cdef int status = request_partition(device, properties, NULL, 0, &call)
    bytes_free(&call.response)
    if status == 0 and parts != NULL:
        status = (create_parts(device, properties, parts, call.values[0])
                  if capacity >= call.values[0] else CL_INVALID_VALUE)
    if status == 0 and given != NULL:
        given[0] = call.values[0]
    return status
