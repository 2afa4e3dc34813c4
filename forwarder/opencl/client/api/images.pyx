"""Creates images, and answers clGetImageInfo."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from forwarder.opencl.client.api.formats cimport check_supported, element_size
from forwarder.opencl.client.api.memory cimport (
    check_buffer, check_flags, check_host_pointer, check_image, inherit_flags, max_over_devices,
    memory_new,
)
from forwarder.opencl.client.api.regions cimport layer_pitch
from forwarder.opencl.client.core.objects cimport check, lock_until_return, object_or_error
from forwarder.opencl.client.core.queries cimport Query, give, give_int, give_long, give_pointer
from forwarder.opencl.client.core.types cimport Context, Memory
from pyx.includes.opencl cimport *

# An image's size in three dimensions. The layers of a one-dimensional array count as rows.
cdef struct Shape:
    size_t sides[3]
    size_t row_pitch, slice_pitch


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
    return status or check_supported(context, flags[0], image.image_type, format)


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
