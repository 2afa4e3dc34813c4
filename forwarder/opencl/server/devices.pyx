"""This machine's platforms and devices."""
from libc.stdint cimport uint32_t
from libc.stdio cimport sscanf
from libc.string cimport strcmp
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlopen, dlsym

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport (
    Fact, bytes_add, bytes_add_text, bytes_at, bytes_free, fact_bytes, facts_add, facts_find,
)
from forwarder.opencl.protocol cimport FACTS, PROPERTIES, SLOTS
from forwarder.opencl.server.describe cimport describe_device
from forwarder.opencl.server.output cimport output_capture
from forwarder.opencl.server.slots cimport object_at, slot_fill
from pyx.includes.linux cimport pthread_once, pthread_once_t

cdef enum:
    MAX_LISTED = 256
    LONGEST_TEXT = 1024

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


cdef bint is_fit(void* platform) noexcept nogil:
    cdef char name[LONGEST_TEXT]
    cdef char version[LONGEST_TEXT]
    cdef void* devices[MAX_LISTED]
    cdef int major = 0, minor = 0
    name[0] = version[0] = 0
    calls_of(platform).clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL)
    calls_of(platform).clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof(version), version,
                                         NULL)
    sscanf(version, "OpenCL %d.%d", &major, &minor)
    return (strcmp(name, "Skiff") != 0 and 10 * major + minor >= 12
            and list_devices(platform, devices) > 0)


cdef void list_platforms() noexcept nogil:
    global platform_count
    cdef unsigned count = 0, at
    output_capture()
    cdef void* loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL)
    cdef void* list = dlsym(loader, "clGetPlatformIDs") if loader != NULL else NULL
    if list == NULL or (<ListPlatforms>list)(MAX_LISTED, platforms, &count) != 0:
        return
    for at in range(min(count, <unsigned>MAX_LISTED)):
        if is_fit(platforms[at]):
            platforms[platform_count] = platforms[at]
            platform_count += 1


cdef const char* objection(unsigned platform) noexcept nogil:
    if not permitted:
        return "its settings turn off allow_kernels or allow_allocation"
    pthread_once(&listed, list_platforms)
    if platform >= platform_count:
        return "it has no device with OpenCL 1.2; on Debian, pocl-opencl-icd runs it on the CPU"
    return NULL


cdef int greet(Session* session, const Request* request, Notice* notice,
               Bytes* reply) noexcept nogil:
    cdef void* devices[MAX_LISTED]
    cdef unsigned platform = request.order.values[0]
    cdef const char* refusal = objection(platform)
    if refusal != NULL:
        bytes_add_text(reply, refusal)
        return CL_DEVICE_NOT_FOUND
    session.platform, session.cl = platforms[platform], calls_of(platforms[platform])
    notice.values[0], notice.values[1] = platform_count, list_devices(session.platform, devices)
    return 0


cdef int find_device(Session* session, const Request* request, Bytes* reply) noexcept nogil:
    cdef void* devices[MAX_LISTED]
    if request.order.values[0] >= list_devices(session.platform, devices):
        return CL_DEVICE_NOT_FOUND
    cdef void* device = devices[request.order.values[0]]
    describe_device(session, device, reply)
    if slot_fill(session, request.order.subject, A_DEVICE, device, 0) == NULL:
        return CL_OUT_OF_HOST_MEMORY
    return 0


cdef bint ends_with_zero(const Fact* list) noexcept nogil:
    """With the padding that makes two, which end any list of properties."""
    return (list != NULL and list.size > 0 and list.size % sizeof(size_t) == 0
            and (<const size_t*>(fact_bytes(list) + list.size))[-1] == 0)


cdef int partition(Session* session, const Request* request, Notice* notice,
                   Bytes* reply) noexcept nogil:
    cdef const Fact* properties = facts_find(&request.tail, PROPERTIES, 0)
    cdef const Fact* slots = facts_find(&request.tail, SLOTS, 0)
    cdef Bytes made = bytes_at(NULL, 0), facts = bytes_at(NULL, 0)
    cdef int status = 0 if ends_with_zero(properties) and slots != NULL else CL_INVALID_VALUE
    cdef void* device = object_at(session, request.order.source.slot, A_DEVICE, &status)
    cdef unsigned count = 0, at
    if status:
        return status
    cdef unsigned wanted = slots.size // sizeof(uint32_t)
    if wanted and not bytes_add(&made, NULL, wanted * sizeof(void*)):
        return CL_OUT_OF_HOST_MEMORY
    status = session.cl.clCreateSubDevices(device, <void*>fact_bytes(properties), wanted,
                                           <void*>made.data, &count)
    notice.values[0] = count
    for at in range(0 if status else min(count, wanted)):
        facts.length = 0
        describe_device(session, (<void**>made.data)[at], &facts)
        facts_add(reply, FACTS, at, facts.data, facts.length)
        slot_fill(session, (<uint32_t*>fact_bytes(slots))[at], A_DEVICE, (<void**>made.data)[at], 0)
    bytes_free(&made)
    bytes_free(&facts)
    return status


cdef int list_formats(Session* session, const Request* request, Bytes* reply) noexcept nogil:
    cdef int status = 0
    cdef unsigned count = 0
    cdef void* context = object_at(session, request.order.parent, A_CONTEXT, &status)
    status = status or session.cl.clGetSupportedImageFormats(
        context, request.order.values[0], request.order.values[1], 0, NULL, &count)
    if status or count == 0 or not bytes_add(reply, NULL, count * sizeof(cl_image_format)):
        return status
    return session.cl.clGetSupportedImageFormats(
        context, request.order.values[0], request.order.values[1], count, <void*>reply.data, NULL)
