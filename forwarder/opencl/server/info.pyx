"""Runs the native driver's info queries, and serializes the results."""
from forwarder.opencl.common.serialize cimport Record, info_add, info_number, record_data
from pyx.includes.opencl cimport *

cdef struct Target:
    Session* session
    void* object
    void* device
    unsigned index


cdef int query(const Target* target, unsigned name, size_t capacity, void* value,
               size_t* size) noexcept nogil:
    """Each clGet...Info call has its own range of names."""
    cdef const cl_icd_dispatch* cl = target.session.cl
    if name >= CL_KERNEL_WORK_GROUP_SIZE:
        return cl.clGetKernelWorkGroupInfo(target.object, target.device, name, capacity, value,
                                           size)
    if name >= CL_KERNEL_ARG_ADDRESS_QUALIFIER:
        return cl.clGetKernelArgInfo(target.object, target.index, name, capacity, value, size)
    if name >= CL_KERNEL_FUNCTION_NAME:
        return cl.clGetKernelInfo(target.object, name, capacity, value, size)
    if name >= CL_PROGRAM_BUILD_STATUS:
        return cl.clGetProgramBuildInfo(target.object, target.device, name, capacity, value, size)
    if name >= CL_PROGRAM_REFERENCE_COUNT:
        return cl.clGetProgramInfo(target.object, name, capacity, value, size)
    return cl.clGetDeviceInfo(target.device, name, capacity, value, size)


cdef void add_range(const Target* target, unsigned first, unsigned last,
                    Bytes* info) noexcept nogil:
    cdef unsigned name
    cdef size_t size
    cdef Record* record
    cdef int status
    for name in range(first, last + 1):
        size = 0
        status = query(target, name, 0, NULL, &size)
        record = info_add(info, name, target.index, NULL, 0 if status else size)
        if record != NULL:
            record.status = status or (query(target, name, size, record_data(record), NULL) if size
                                       else 0)


cdef void describe_device(Session* session, void* device, Bytes* info) noexcept nogil:
    cdef Target target = Target(session, NULL, device, 0)
    add_range(&target, CL_DEVICE_TYPE, CL_DEVICE_PRINTF_BUFFER_SIZE, info)


cdef void describe_build(Session* session, void* program, void* device, Bytes* info) noexcept nogil:
    cdef Target target = Target(session, program, device, 0)
    add_range(&target, CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BINARY_TYPE, info)
    if (info_number(info, CL_PROGRAM_BUILD_STATUS, 0) == CL_BUILD_SUCCESS
            and not info_number(info, CL_PROGRAM_BINARY_TYPE, 0) & UNLINKED):
        add_range(&target, CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES, info)


cdef void describe_kernel(Session* session, void* kernel, void* device, Bytes* info) noexcept nogil:
    cdef Target target = Target(session, kernel, device, 0)
    cdef unsigned index
    add_range(&target, CL_KERNEL_NUM_ARGS, CL_KERNEL_NUM_ARGS, info)
    add_range(&target, CL_KERNEL_ATTRIBUTES, CL_KERNEL_ATTRIBUTES, info)
    add_range(&target, CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_GLOBAL_WORK_SIZE, info)
    for index in range(<unsigned>info_number(info, CL_KERNEL_NUM_ARGS, 0)):
        target.index = index
        add_range(&target, CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, info)
