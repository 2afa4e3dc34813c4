# What the driver and the daemon's side use of OpenCL's headers.
from libc.stdint cimport intptr_t, uint64_t


cdef extern from "<CL/cl_icd.h>" nogil:
    enum:
        CL_A, CL_ADDRESS_CLAMP, CL_ADDRESS_MIRRORED_REPEAT, CL_ADDRESS_NONE, CL_ADDRESS_REPEAT
        CL_ARGB, CL_BGRA, CL_BUFFER_CREATE_TYPE_REGION, CL_BUILD_ERROR, CL_BUILD_IN_PROGRESS
        CL_BUILD_NONE, CL_BUILD_SUCCESS, CL_COMMAND_BARRIER, CL_COMMAND_COPY_BUFFER
        CL_COMMAND_COPY_BUFFER_RECT, CL_COMMAND_COPY_BUFFER_TO_IMAGE, CL_COMMAND_COPY_IMAGE
        CL_COMMAND_COPY_IMAGE_TO_BUFFER, CL_COMMAND_FILL_BUFFER, CL_COMMAND_FILL_IMAGE
        CL_COMMAND_MAP_BUFFER, CL_COMMAND_MAP_IMAGE, CL_COMMAND_MARKER
        CL_COMMAND_MIGRATE_MEM_OBJECTS, CL_COMMAND_NDRANGE_KERNEL, CL_COMMAND_READ_BUFFER
        CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_READ_IMAGE, CL_COMMAND_TASK
        CL_COMMAND_UNMAP_MEM_OBJECT, CL_COMMAND_USER, CL_COMMAND_WRITE_BUFFER
        CL_COMMAND_WRITE_BUFFER_RECT, CL_COMMAND_WRITE_IMAGE, CL_COMPLETE, CL_CONTEXT_DEVICES
        CL_CONTEXT_INTEROP_USER_SYNC, CL_CONTEXT_NUM_DEVICES, CL_CONTEXT_PLATFORM
        CL_CONTEXT_PROPERTIES, CL_CONTEXT_REFERENCE_COUNT, CL_DEVICE_AVAILABLE
        CL_DEVICE_DOUBLE_FP_CONFIG, CL_DEVICE_EXECUTION_CAPABILITIES, CL_DEVICE_EXTENSIONS
        CL_DEVICE_HOST_UNIFIED_MEMORY, CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE2D_MAX_WIDTH
        CL_DEVICE_IMAGE3D_MAX_DEPTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_WIDTH
        CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, CL_DEVICE_IMAGE_SUPPORT
        CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_MEM_ALLOC_SIZE, CL_DEVICE_MAX_WORK_GROUP_SIZE
        CL_DEVICE_MAX_WORK_ITEM_SIZES
        CL_DEVICE_MEM_BASE_ADDR_ALIGN, CL_DEVICE_NAME, CL_DEVICE_NOT_AVAILABLE, CL_DEVICE_NOT_FOUND
        CL_DEVICE_OPENCL_C_VERSION, CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN
        CL_DEVICE_PARTITION_BY_COUNTS, CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_TYPE
        CL_DEVICE_PLATFORM, CL_DEVICE_PRINTF_BUFFER_SIZE, CL_DEVICE_QUEUE_PROPERTIES
        CL_DEVICE_REFERENCE_COUNT, CL_DEVICE_TYPE, CL_DEVICE_TYPE_DEFAULT, CL_DEVICE_VENDOR_ID
        CL_DEVICE_VERSION
        CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_COMMAND_QUEUE, CL_EVENT_COMMAND_TYPE
        CL_EVENT_CONTEXT, CL_EVENT_REFERENCE_COUNT, CL_EXEC_KERNEL
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_FILTER_LINEAR, CL_FILTER_NEAREST, CL_FLOAT
        CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_HALF_FLOAT, CL_IMAGE_ARRAY_SIZE, CL_IMAGE_BUFFER
        CL_IMAGE_DEPTH, CL_IMAGE_ELEMENT_SIZE, CL_IMAGE_FORMAT, CL_IMAGE_FORMAT_MISMATCH
        CL_IMAGE_FORMAT_NOT_SUPPORTED, CL_IMAGE_HEIGHT, CL_IMAGE_NUM_MIP_LEVELS
        CL_IMAGE_NUM_SAMPLES, CL_IMAGE_ROW_PITCH, CL_IMAGE_SLICE_PITCH, CL_IMAGE_WIDTH
        CL_INTENSITY, CL_INVALID_ARG_INDEX, CL_INVALID_ARG_SIZE, CL_INVALID_ARG_VALUE
        CL_INVALID_BUFFER_SIZE, CL_INVALID_DEVICE_TYPE, CL_INVALID_EVENT_WAIT_LIST
        CL_INVALID_GLOBAL_OFFSET, CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_HOST_PTR
        CL_INVALID_IMAGE_DESCRIPTOR, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, CL_INVALID_IMAGE_SIZE
        CL_INVALID_KERNEL_ARGS, CL_INVALID_KERNEL_DEFINITION, CL_INVALID_OPERATION
        CL_INVALID_PLATFORM, CL_INVALID_PROGRAM_EXECUTABLE, CL_INVALID_PROPERTY
        CL_INVALID_QUEUE_PROPERTIES, CL_INVALID_VALUE, CL_INVALID_WORK_DIMENSION
        CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_KERNEL_ARG_ACCESS_NONE
        CL_KERNEL_ARG_ACCESS_QUALIFIER, CL_KERNEL_ARG_ACCESS_READ_ONLY
        CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE
        CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_INFO_NOT_AVAILABLE, CL_KERNEL_ARG_NAME
        CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ATTRIBUTES, CL_KERNEL_COMPILE_WORK_GROUP_SIZE
        CL_KERNEL_CONTEXT, CL_KERNEL_FUNCTION_NAME, CL_KERNEL_GLOBAL_WORK_SIZE
        CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS, CL_KERNEL_PROGRAM, CL_KERNEL_REFERENCE_COUNT
        CL_KERNEL_WORK_GROUP_SIZE, CL_LINK_PROGRAM_FAILURE, CL_LUMINANCE, CL_MAP_FAILURE
        CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_ALLOC_HOST_PTR
        CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_CONTEXT, CL_MEM_COPY_HOST_PTR, CL_MEM_COPY_OVERLAP
        CL_MEM_FLAGS, CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_PTR, CL_MEM_HOST_READ_ONLY
        CL_MEM_HOST_WRITE_ONLY, CL_MEM_MAP_COUNT, CL_MEM_OBJECT_ALLOCATION_FAILURE
        CL_MEM_OBJECT_BUFFER, CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE1D_ARRAY
        CL_MEM_OBJECT_IMAGE1D_BUFFER, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY
        CL_MEM_OBJECT_IMAGE3D, CL_MEM_OFFSET, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE
        CL_MEM_REFERENCE_COUNT, CL_MEM_SIZE, CL_MEM_TYPE, CL_MEM_USE_HOST_PTR, CL_MEM_WRITE_ONLY
        CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, CL_MIGRATE_MEM_OBJECT_HOST
        CL_MISALIGNED_SUB_BUFFER_OFFSET, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES
        CL_PLATFORM_EXTENSIONS, CL_PLATFORM_ICD_SUFFIX_KHR, CL_PLATFORM_NAME
        CL_PLATFORM_NOT_FOUND_KHR, CL_PLATFORM_PROFILE, CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION
        CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_INFO_NOT_AVAILABLE
        CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BINARY_TYPE, CL_PROGRAM_BUILD_LOG
        CL_PROGRAM_BUILD_OPTIONS, CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_CONTEXT, CL_PROGRAM_DEVICES
        CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_DEVICES, CL_PROGRAM_NUM_KERNELS
        CL_PROGRAM_REFERENCE_COUNT, CL_PROGRAM_SOURCE, CL_QUEUED, CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES
        CL_QUEUE_REFERENCE_COUNT, CL_R, CL_RA, CL_RG, CL_RGB, CL_RGBA, CL_RGBx, CL_SAMPLER_CONTEXT
        CL_SAMPLER_FILTER_MODE, CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_REFERENCE_COUNT
        CL_SIGNED_INT16, CL_SIGNED_INT32, CL_SIGNED_INT8, CL_SNORM_INT16, CL_SNORM_INT8
        CL_SUBMITTED, CL_UNORM_INT16, CL_UNORM_INT8, CL_UNORM_INT_101010, CL_UNORM_SHORT_555
        CL_UNORM_SHORT_565, CL_UNSIGNED_INT16, CL_UNSIGNED_INT32, CL_UNSIGNED_INT8
    const uint64_t CL_DEVICE_TYPE_ALL

    # An object's kind is the error for a handle that is not of that kind.
    enum:
        A_CONTEXT "CL_INVALID_CONTEXT"
        A_DEVICE "CL_INVALID_DEVICE"
        A_KERNEL "CL_INVALID_KERNEL"
        A_MEMORY "CL_INVALID_MEM_OBJECT"
        A_PROGRAM "CL_INVALID_PROGRAM"
        A_QUEUE "CL_INVALID_COMMAND_QUEUE"
        A_SAMPLER "CL_INVALID_SAMPLER"
        AN_EVENT "CL_INVALID_EVENT"

    enum:
        NODE_LOST "CL_OUT_OF_RESOURCES"  # the one error that every call may give
        DEVICE_ACCESS "(CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY)"
        QUEUE_PROPERTIES "(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE)"
        UNLINKED "(CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT | CL_PROGRAM_BINARY_TYPE_LIBRARY)"

    ctypedef void* cl_command_queue
    ctypedef void* cl_device_id
    ctypedef void* cl_event
    ctypedef void* cl_platform_id
    ctypedef intptr_t cl_context_properties

    ctypedef struct cl_buffer_region:
        size_t origin, size

    ctypedef struct cl_image_format:
        unsigned image_channel_order, image_channel_data_type

    ctypedef struct cl_image_desc:
        unsigned image_type
        size_t image_width, image_height, image_depth, image_array_size
        size_t image_row_pitch, image_slice_pitch
        unsigned num_mip_levels, num_samples
        void* buffer

    # The C compiler checks the arguments.
    ctypedef struct cl_icd_dispatch:
        int (*clBuildProgram)(...) noexcept nogil
        int (*clCompileProgram)(...) noexcept nogil
        void* (*clCreateBuffer)(...) noexcept nogil
        void* (*clCreateCommandQueue)(...) noexcept nogil
        void* (*clCreateContext)(...) noexcept nogil
        void* (*clCreateImage)(...) noexcept nogil
        void* (*clCreateKernel)(...) noexcept nogil
        void* (*clCreateProgramWithBinary)(...) noexcept nogil
        void* (*clCreateProgramWithBuiltInKernels)(...) noexcept nogil
        void* (*clCreateProgramWithSource)(...) noexcept nogil
        void* (*clCreateSampler)(...) noexcept nogil
        void* (*clCreateSubBuffer)(...) noexcept nogil
        int (*clCreateSubDevices)(...) noexcept nogil
        int (*clEnqueueBarrierWithWaitList)(...) noexcept nogil
        int (*clEnqueueCopyBuffer)(...) noexcept nogil
        int (*clEnqueueCopyBufferRect)(...) noexcept nogil
        int (*clEnqueueCopyBufferToImage)(...) noexcept nogil
        int (*clEnqueueCopyImage)(...) noexcept nogil
        int (*clEnqueueCopyImageToBuffer)(...) noexcept nogil
        int (*clEnqueueFillBuffer)(...) noexcept nogil
        int (*clEnqueueFillImage)(...) noexcept nogil
        void* (*clEnqueueMapBuffer)(...) noexcept nogil
        int (*clEnqueueMarkerWithWaitList)(...) noexcept nogil
        int (*clEnqueueMigrateMemObjects)(...) noexcept nogil
        int (*clEnqueueNDRangeKernel)(...) noexcept nogil
        int (*clEnqueueReadBuffer)(...) noexcept nogil
        int (*clEnqueueReadBufferRect)(...) noexcept nogil
        int (*clEnqueueReadImage)(...) noexcept nogil
        int (*clEnqueueUnmapMemObject)(...) noexcept nogil
        int (*clEnqueueWriteBuffer)(...) noexcept nogil
        int (*clEnqueueWriteBufferRect)(...) noexcept nogil
        int (*clEnqueueWriteImage)(...) noexcept nogil
        int (*clFlush)(...) noexcept nogil
        int (*clGetDeviceIDs)(...) noexcept nogil
        int (*clGetDeviceInfo)(...) noexcept nogil
        int (*clGetEventInfo)(...) noexcept nogil
        int (*clGetEventProfilingInfo)(...) noexcept nogil
        int (*clGetImageInfo)(...) noexcept nogil
        int (*clGetKernelArgInfo)(...) noexcept nogil
        int (*clGetKernelInfo)(...) noexcept nogil
        int (*clGetKernelWorkGroupInfo)(...) noexcept nogil
        int (*clGetMemObjectInfo)(...) noexcept nogil
        int (*clGetPlatformInfo)(...) noexcept nogil
        int (*clGetProgramBuildInfo)(...) noexcept nogil
        int (*clGetProgramInfo)(...) noexcept nogil
        int (*clGetSupportedImageFormats)(...) noexcept nogil
        void* (*clLinkProgram)(...) noexcept nogil
        int (*clReleaseCommandQueue)(...) noexcept nogil
        int (*clReleaseContext)(...) noexcept nogil
        int (*clReleaseDevice)(...) noexcept nogil
        int (*clReleaseEvent)(...) noexcept nogil
        int (*clReleaseKernel)(...) noexcept nogil
        int (*clReleaseMemObject)(...) noexcept nogil
        int (*clReleaseProgram)(...) noexcept nogil
        int (*clReleaseSampler)(...) noexcept nogil
        int (*clRetainCommandQueue)(...) noexcept nogil
        int (*clRetainEvent)(...) noexcept nogil
        int (*clRetainMemObject)(...) noexcept nogil
        int (*clSetEventCallback)(...) noexcept nogil
        int (*clSetKernelArg)(...) noexcept nogil
        int (*clWaitForEvents)(...) noexcept nogil

cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow"(size_t left, size_t right, size_t* sum)
    bint multiply_overflows "__builtin_mul_overflow"(size_t left, size_t right, size_t* product)
