"""Lists this machine's platforms, devices and image formats, and partitions devices."""
from libc.stdint cimport uint32_t
from libc.stdio cimport sscanf
from libc.string cimport strcmp
from posix.dlfcn cimport dlsym

from forwarder.opencl.common.serialize cimport (
    Record, bytes_add, bytes_add_text, bytes_free, bytes_view, info_add, info_find, record_data,
)
from forwarder.opencl.protocol cimport DEVICE_INFO, HANDLES, PROPERTIES
from forwarder.opencl.server.handles cimport handle_set, object_at
from forwarder.opencl.server.info cimport describe_device
from forwarder.opencl.server.pending cimport output_capture
from pyx.includes.linux cimport pthread_once, pthread_once_t
from pyx.includes.opencl cimport *

cdef enum:
    MAX_LISTED = 256
    MAX_TEXT = 1024

ctypedef int (*ListPlatforms)(unsigned capacity, void** platforms, unsigned* count) noexcept nogil

cdef pthread_once_t listed
cdef void* platforms[MAX_LISTED]
cdef unsigned platform_count
cdef bint permitted


cdef public void skiff_opencl_permit() noexcept nogil:
    global permitted
    permitted = True


cdef inline const cl_icd_dispatch* calls_of(void* platform) noexcept nogil:
    return (<const cl_icd_dispatch**>platform)[0]


cdef unsigned list_devices(void* platform, void** devices) noexcept nogil:
    cdef unsigned count = 0
    calls_of(platform).clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_LISTED, <void*>devices,
                                      &count)
    return min(count, <unsigned>MAX_LISTED)


cdef bint is_usable(void* platform) noexcept nogil:
    cdef char name[MAX_TEXT]
    cdef char version[MAX_TEXT]
    cdef void* devices[MAX_LISTED]
    cdef int major = 0, minor = 0
    name[0] = version[0] = 0
    calls_of(platform).clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL)
    calls_of(platform).clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof(version), version,
                                         NULL)
    sscanf(version, "OpenCL %d.%d", &major, &minor)
    return (strcmp(name, SKIFF_PLATFORM_NAME) != 0 and 10 * major + minor >= 12
            and list_devices(platform, devices) > 0)


cdef void list_platforms() noexcept nogil:
    global platform_count
    cdef unsigned count = 0, at
    output_capture()
    cdef void* loader = icd_loader_open()
    cdef void* list = dlsym(loader, "clGetPlatformIDs") if loader != NULL else NULL
    if list == NULL or (<ListPlatforms>list)(MAX_LISTED, platforms, &count) != 0:
        return
    for at in range(min(count, <unsigned>MAX_LISTED)):
        if is_usable(platforms[at]):
            platforms[platform_count] = platforms[at]
            platform_count += 1


cdef const char* refusal_for(unsigned platform) noexcept nogil:
    if not permitted:
        return "its settings turn off allow_kernels or allow_allocation"
    pthread_once(&listed, list_platforms)
    if platform >= platform_count:
        return "it has no device with OpenCL 1.2; on Debian, pocl-opencl-icd runs it on the CPU"
    return NULL


cdef int hello(Session* session, const Call* call, Completion* completion,
               Bytes* response) noexcept nogil:
    cdef void* devices[MAX_LISTED]
    cdef unsigned platform = call.request.values[0]
    cdef const char* refusal = refusal_for(platform)
    if refusal != NULL:
        bytes_add_text(response, refusal)
        return CL_DEVICE_NOT_FOUND
    session.platform, session.cl = platforms[platform], calls_of(platforms[platform])
    completion.values[0] = platform_count
    completion.values[1] = list_devices(session.platform, devices)
    return 0


cdef int find_device(Session* session, const Call* call, Bytes* response) noexcept nogil:
    cdef void* devices[MAX_LISTED]
    if call.request.values[0] >= list_devices(session.platform, devices):
        return CL_DEVICE_NOT_FOUND
    cdef void* device = devices[call.request.values[0]]
    describe_device(session, device, response)
    return handle_set(session, call.request.subject, KIND_DEVICE, device, 0)


cdef bint ends_with_zero(const Record* list) noexcept nogil:
    """The record's padding adds a second zero, and two zeros end any list of properties."""
    return (list != NULL and list.size > 0 and list.size % sizeof(size_t) == 0
            and (<const size_t*>(record_data(list) + list.size))[-1] == 0)


cdef int partition(Session* session, const Call* call, Completion* completion,
                   Bytes* response) noexcept nogil:
    cdef const Record* properties = info_find(&call.payload, PROPERTIES, 0)
    cdef const Record* handles = info_find(&call.payload, HANDLES, 0)
    cdef Bytes devices = bytes_view(NULL, 0), info = bytes_view(NULL, 0)
    cdef int status = 0 if ends_with_zero(properties) and handles != NULL else CL_INVALID_VALUE
    cdef void* device = object_at(session, call.request.source.handle, KIND_DEVICE, &status)
    cdef unsigned count = 0, at
    if status:
        return status
    cdef unsigned wanted = handles.size // sizeof(uint32_t)
    if wanted and not bytes_add(&devices, NULL, wanted * sizeof(void*)):
        return CL_OUT_OF_HOST_MEMORY
    status = session.cl.clCreateSubDevices(device, <void*>record_data(properties), wanted,
                                           <void*>devices.data, &count)
    completion.values[0] = count
    for at in range(0 if status else min(count, wanted)):
        info.length = 0
        describe_device(session, (<void**>devices.data)[at], &info)
        info_add(response, DEVICE_INFO, at, info.data, info.length)
        handle_set(session, (<uint32_t*>record_data(handles))[at], KIND_DEVICE,
                   (<void**>devices.data)[at], 0)
    bytes_free(&devices)
    bytes_free(&info)
    return status


cdef int list_formats(Session* session, const Call* call, Bytes* response) noexcept nogil:
    cdef int status = 0
    cdef unsigned count = 0
    cdef void* context = object_at(session, call.request.parent, KIND_CONTEXT, &status)
    cdef uint64_t flags = call.request.values[0], type = call.request.values[1]
    status = status or session.cl.clGetSupportedImageFormats(context, flags, type, 0, NULL, &count)
    if status or count == 0 or not bytes_add(response, NULL, count * sizeof(cl_image_format)):
        return status
    return session.cl.clGetSupportedImageFormats(context, flags, type, count, <void*>response.data,
                                                 NULL)
