"""Image formats. A context supports the formats of OpenCL 1.2 that all its nodes support."""
from libc.string cimport memcmp, memcpy

from forwarder.opencl.client.api.memory cimport check_flags
from forwarder.opencl.client.core.channel cimport rpc_call
from forwarder.opencl.client.core.nodes cimport node_in
from forwarder.opencl.client.core.objects cimport check, lock_until_return
from forwarder.opencl.common.serialize cimport (
    Bytes, Record, bytes_free, bytes_view, info_add, info_find, record_data,
)
from forwarder.opencl.protocol cimport FORMATS, Request, request_of
from pyx.includes.opencl cimport *


cdef size_t channel_size(unsigned type) noexcept nogil:
    if type in (CL_SNORM_INT8, CL_UNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8):
        return 1
    if type in (CL_SNORM_INT16, CL_UNORM_INT16, CL_SIGNED_INT16, CL_UNSIGNED_INT16, CL_HALF_FLOAT):
        return 2
    return 4 if type in (CL_SIGNED_INT32, CL_UNSIGNED_INT32, CL_FLOAT) else 0


cdef size_t element_size(const cl_image_format* format) noexcept nogil:
    cdef unsigned channels = format.image_channel_order, type = format.image_channel_data_type
    if channels in (CL_RGB, CL_RGBx):
        if type in (CL_UNORM_SHORT_565, CL_UNORM_SHORT_555):
            return 2
        return 4 if type == CL_UNORM_INT_101010 else 0
    if channels in (CL_R, CL_A, CL_INTENSITY, CL_LUMINANCE):
        return channel_size(type)
    if channels in (CL_RG, CL_RA):
        return 2 * channel_size(type)
    return 4 * channel_size(type) if channels in (CL_RGBA, CL_BGRA, CL_ARGB) else 0


cdef bint includes(Bytes formats, const cl_image_format* format) noexcept nogil:
    cdef size_t at
    for at in range(formats.length // sizeof(cl_image_format)):
        if memcmp(<cl_image_format*>formats.data + at, format, sizeof(cl_image_format)) == 0:
            return True
    return False


cdef void keep_common(Bytes* formats, Bytes others) noexcept nogil:
    cdef cl_image_format* each = <cl_image_format*>formats.data
    cdef size_t at, kept = 0
    for at in range(formats.length // sizeof(cl_image_format)):
        if element_size(&each[at]) and includes(others, &each[at]):
            each[kept] = each[at]
            kept += 1
    formats.length = kept * sizeof(cl_image_format)


cdef int query_nodes(Context* context, unsigned access, unsigned type) noexcept nogil:
    cdef Request request = request_of(FORMATS, 0)
    cdef Bytes common = bytes_view(NULL, 0), theirs = bytes_view(NULL, 0)
    cdef uint64_t nodes = context.nodes
    request.parent, request.values[0], request.values[1] = context.head.handle, access, type
    while nodes:
        # A node without image support is ignored.
        if rpc_call(node_in(nodes), request, NULL, &theirs) == 0 and theirs.length:
            if common.data == NULL:
                common, theirs = theirs, common
            keep_common(&common, theirs if theirs.data != NULL else common)
        nodes &= nodes - 1
    cdef Record* record = info_add(&context.formats, type, access, common.data, common.length)
    bytes_free(&common)
    bytes_free(&theirs)
    return 0 if record != NULL else CL_OUT_OF_HOST_MEMORY


cdef int formats_for(Context* context, uint64_t flags, unsigned type,
                     Bytes* formats) noexcept nogil:
    cdef unsigned access = flags & DEVICE_ACCESS or CL_MEM_READ_WRITE
    if info_find(&context.formats, type, access) == NULL and query_nodes(context, access, type):
        return CL_OUT_OF_HOST_MEMORY
    cdef const Record* record = info_find(&context.formats, type, access)
    formats[0] = bytes_view(record_data(record), record.size)
    return 0


cdef int check_supported(Context* context, uint64_t flags, unsigned type,
                         const cl_image_format* format) noexcept nogil:
    cdef Bytes formats
    return formats_for(context, flags, type, &formats) or (
        0 if includes(formats, format) else CL_IMAGE_FORMAT_NOT_SUPPORTED)


cdef public int icd_GetSupportedImageFormats(
        Context* context, uint64_t flags, unsigned type, unsigned capacity, void* places,
        unsigned* count) noexcept nogil:
    lock_until_return()
    cdef Bytes formats
    cdef int status = check(context, KIND_CONTEXT) or check_flags(flags)
    if status == 0 and (not CL_MEM_OBJECT_IMAGE2D <= type <= CL_MEM_OBJECT_IMAGE1D_BUFFER
                        or (capacity == 0 and places != NULL)):
        status = CL_INVALID_VALUE
    status = status or formats_for(context, flags, type, &formats)
    if status == 0 and places != NULL:
        memcpy(places, formats.data, min(formats.length, capacity * sizeof(cl_image_format)))
    if status == 0 and count != NULL:
        count[0] = formats.length // sizeof(cl_image_format)
    return status
