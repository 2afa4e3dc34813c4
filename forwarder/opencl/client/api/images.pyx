"""Creates images, and answers queries about them and their formats."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memcmp, memcpy

from forwarder.opencl.client.api.memory cimport (
    check_buffer, check_flags, check_host_pointer, check_image, inherit_flags, max_over_devices,
    memory_new,
)
from forwarder.opencl.client.api.regions cimport layer_pitch
from forwarder.opencl.client.core.channel cimport node_in, rpc_call
from forwarder.opencl.client.core.objects cimport check, lock_until_return, object_or_error
from forwarder.opencl.client.core.queries cimport Query, give, give_int, give_long, give_pointer
from forwarder.opencl.client.core.types cimport Context, Memory
from forwarder.opencl.common.serialize cimport (
    Bytes, Record, bytes_free, bytes_view, info_add, info_find, record_data,
)
from forwarder.opencl.protocol cimport FORMATS, Request, request_of
from pyx.includes.opencl cimport *


# An image's size in three dimensions. The layers of a one-dimensional array count as rows.
cdef struct Shape:
    size_t sides[3]
    size_t row_pitch, slice_pitch


# Formats. A context supports those of OpenCL 1.2 that all its nodes support.

cdef size_t channel_size(unsigned type) noexcept nogil:
    if type in (CL_SNORM_INT8, CL_UNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8):
        return 1
    if type in (CL_SNORM_INT16, CL_UNORM_INT16, CL_SIGNED_INT16, CL_UNSIGNED_INT16, CL_HALF_FLOAT):
        return 2
    return 4 if type in (CL_SIGNED_INT32, CL_UNSIGNED_INT32, CL_FLOAT) else 0


# Bytes in a pixel, or 0 unless OpenCL 1.2 has that format.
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


# The first call for each image type and access queries the nodes, and releases the lock.
cdef int formats_for(Context* context, uint64_t flags, unsigned type,
                     Bytes* formats) noexcept nogil:
    cdef unsigned access = flags & DEVICE_ACCESS or CL_MEM_READ_WRITE
    if info_find(&context.formats, type, access) == NULL and query_nodes(context, access, type):
        return CL_OUT_OF_HOST_MEMORY
    cdef const Record* record = info_find(&context.formats, type, access)
    formats[0] = bytes_view(record_data(record), record.size)
    return 0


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


# Images

cdef int find_sides(const Context* context, const cl_image_desc* image,
                    size_t* sides) noexcept nogil:
    cdef unsigned type = image.image_type
    cdef unsigned[3] limits = [CL_DEVICE_IMAGE2D_MAX_WIDTH, 0, 0]
    cdef int axis
    sides[0], sides[1], sides[2] = image.image_width, 1, 1
    if type == CL_MEM_OBJECT_IMAGE1D_BUFFER:
        limits[0] = CL_DEVICE_IMAGE_MAX_BUFFER_SIZE
    elif type == CL_MEM_OBJECT_IMAGE1D_ARRAY:
        sides[1], limits[1] = image.image_array_size, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
    elif type == CL_MEM_OBJECT_IMAGE2D or type == CL_MEM_OBJECT_IMAGE2D_ARRAY:
        sides[1], limits[1] = image.image_height, CL_DEVICE_IMAGE2D_MAX_HEIGHT
    elif type == CL_MEM_OBJECT_IMAGE3D:
        sides[1], sides[2] = image.image_height, image.image_depth
        limits = [CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT,
                  CL_DEVICE_IMAGE3D_MAX_DEPTH]
    elif type != CL_MEM_OBJECT_IMAGE1D:
        return CL_INVALID_IMAGE_DESCRIPTOR
    if type == CL_MEM_OBJECT_IMAGE2D_ARRAY:
        sides[2], limits[2] = image.image_array_size, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
    for axis in range(3):
        if limits[axis] and not 0 < sides[axis] <= max_over_devices(context, limits[axis]):
            return CL_INVALID_IMAGE_SIZE
    return 0


cdef int find_pitches(const cl_image_desc* image, size_t element, const void* pointer,
                      Shape* shape) noexcept nogil:
    cdef size_t row = image.image_row_pitch or shape.sides[0] * element
    cdef size_t slice = row * shape.sides[1]
    if pointer == NULL and (image.image_row_pitch or image.image_slice_pitch):
        return CL_INVALID_IMAGE_DESCRIPTOR
    if row < shape.sides[0] * element or row % element:
        return CL_INVALID_IMAGE_DESCRIPTOR
    if image.image_slice_pitch and image.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY:
        if image.image_slice_pitch < row:
            return CL_INVALID_IMAGE_DESCRIPTOR
        row, slice = image.image_slice_pitch, image.image_slice_pitch * shape.sides[1]
    elif image.image_slice_pitch and shape.sides[2] > 1:
        if image.image_slice_pitch < slice or image.image_slice_pitch % row:
            return CL_INVALID_IMAGE_DESCRIPTOR
        slice = image.image_slice_pitch
    shape.row_pitch, shape.slice_pitch = row, slice
    return 0


cdef int check_arguments(Context* context, uint64_t* flags, const cl_image_format* format,
                         const cl_image_desc* image, const void* pointer,
                         Shape* shape) noexcept nogil:
    cdef int status = check(context, KIND_CONTEXT) or check_flags(flags[0])
    if status or not max_over_devices(context, CL_DEVICE_IMAGE_SUPPORT):
        return status or CL_INVALID_OPERATION
    if format == NULL or element_size(format) == 0:
        return CL_INVALID_IMAGE_FORMAT_DESCRIPTOR
    if image == NULL or image.num_mip_levels or image.num_samples:
        return CL_INVALID_IMAGE_DESCRIPTOR
    cdef const Memory* buffer = <const Memory*>image.buffer
    status = (find_sides(context, image, shape.sides) or check_host_pointer(flags[0], pointer)
              or find_pitches(image, element_size(format), pointer, shape))
    if status == 0 and (buffer != NULL or image.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER):
        if (image.image_type != CL_MEM_OBJECT_IMAGE1D_BUFFER or check_buffer(buffer)
                or buffer.context != context or shape.row_pitch > buffer.size):
            return CL_INVALID_IMAGE_DESCRIPTOR
        status = inherit_flags(buffer, flags)
    cdef Bytes formats
    status = status or formats_for(context, flags[0], image.image_type, &formats)
    return status or (0 if includes(formats, format) else CL_IMAGE_FORMAT_NOT_SUPPORTED)


cdef bint take_initial_data(Memory* image, const Shape* shape, char* pointer) noexcept nogil:
    cdef size_t width = image.sides[0] * image.element, row, slice
    if image.flags & CL_MEM_USE_HOST_PTR:
        image.host_pointer, image.row_pitch = pointer, shape.row_pitch
        image.slice_pitch = shape.slice_pitch
        if shape.slice_pitch * image.sides[2] == image.size:
            image.initial_data = pointer
            return True
    image.initial_data = <char*>malloc(image.size)
    for slice in range(image.sides[2] if image.initial_data != NULL else 0):
        for row in range(image.sides[1]):
            memcpy(image.initial_data + (slice * image.sides[1] + row) * width,
                   pointer + slice * shape.slice_pitch + row * shape.row_pitch, width)
    return image.initial_data != NULL


cdef public void* icd_CreateImage(Context* context, uint64_t flags, const cl_image_format* format,
                                  const cl_image_desc* description, void* pointer,
                                  int* error) noexcept nogil:
    lock_until_return()
    cdef Shape shape
    cdef int status = check_arguments(context, &flags, format, description, pointer, &shape)
    if status:
        return object_or_error(NULL, status, error)
    cdef size_t width = shape.sides[0] * element_size(format)
    cdef Memory* image = memory_new(context, <Memory*>description.buffer, 0,
                                    width * shape.sides[1] * shape.sides[2], flags)
    if image != NULL:
        image.type, image.element = description.image_type, element_size(format)
        image.channel_order = format.image_channel_order
        image.channel_type = format.image_channel_data_type
        image.sides, image.row_pitch, image.slice_pitch = shape.sides, width, width * shape.sides[1]
        if pointer != NULL and not take_initial_data(image, &shape, <char*>pointer):
            status = CL_OUT_OF_HOST_MEMORY
    return object_or_error(image, status, error)


cdef public void* icd_CreateImageWithProperties(
        Context* context, const uint64_t* properties, uint64_t flags, const cl_image_format* format,
        const cl_image_desc* description, void* pointer, int* error) noexcept nogil:
    if properties != NULL and properties[0] != 0:
        return object_or_error(NULL, CL_INVALID_PROPERTY, error)
    return icd_CreateImage(context, flags, format, description, pointer, error)


cdef public void* icd_CreateImage2D(Context* context, uint64_t flags, const cl_image_format* format,
                                    size_t width, size_t height, size_t row_pitch, void* pointer,
                                    int* error) noexcept nogil:
    cdef cl_image_desc image = cl_image_desc(CL_MEM_OBJECT_IMAGE2D, width, height, 0, 0, row_pitch,
                                             0, 0, 0, NULL)
    return icd_CreateImage(context, flags, format, &image, pointer, error)


cdef public void* icd_CreateImage3D(Context* context, uint64_t flags, const cl_image_format* format,
                                    size_t width, size_t height, size_t depth, size_t row_pitch,
                                    size_t slice_pitch, void* pointer, int* error) noexcept nogil:
    cdef cl_image_desc image = cl_image_desc(CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0,
                                             row_pitch, slice_pitch, 0, 0, NULL)
    return icd_CreateImage(context, flags, format, &image, pointer, error)


cdef public int icd_GetImageInfo(Memory* image, unsigned name, size_t capacity, void* value,
                                 size_t* size) noexcept nogil:
    lock_until_return()
    cdef Query query = Query(capacity, value, size)
    if check_image(image):
        return CL_INVALID_MEM_OBJECT
    cdef cl_image_format format = cl_image_format(image.channel_order, image.channel_type)
    cdef bint of_rows = image.type == CL_MEM_OBJECT_IMAGE1D_ARRAY
    cdef bint of_planes = image.type == CL_MEM_OBJECT_IMAGE2D_ARRAY
    cdef bint solid = image.type == CL_MEM_OBJECT_IMAGE3D
    if name == CL_IMAGE_FORMAT:
        return give(query, &format, sizeof(format))
    if name == CL_IMAGE_ELEMENT_SIZE:
        return give_long(query, image.element)
    if name == CL_IMAGE_ROW_PITCH:
        return give_long(query, image.row_pitch)
    if name == CL_IMAGE_SLICE_PITCH:
        return give_long(query, layer_pitch(image))
    if name == CL_IMAGE_WIDTH:
        return give_long(query, image.sides[0])
    if name == CL_IMAGE_HEIGHT:
        return give_long(query, image.sides[1] if solid or of_planes
                         or image.type == CL_MEM_OBJECT_IMAGE2D else 0)
    if name == CL_IMAGE_DEPTH:
        return give_long(query, image.sides[2] if solid else 0)
    if name == CL_IMAGE_ARRAY_SIZE:
        return give_long(query, image.sides[1] if of_rows else image.sides[2] if of_planes else 0)
    if name == CL_IMAGE_BUFFER:
        return give_pointer(query, image.parent)
    if name == CL_IMAGE_NUM_MIP_LEVELS or name == CL_IMAGE_NUM_SAMPLES:
        return give_int(query, 0)
    return CL_INVALID_VALUE
