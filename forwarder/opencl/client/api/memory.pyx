"""Buffers and sub-buffers, and the code that images share with them."""
from libc.stdlib cimport malloc
from libc.string cimport memcpy
from posix.mman cimport munmap

from forwarder.opencl.client.core.objects cimport (
    add_destructor, check, drop, hold, lock_until_return, object_new, object_or_error,
)
from forwarder.opencl.client.core.queries cimport Query, give_int, give_long, give_pointer
from forwarder.opencl.client.core.residency cimport free_initial_data
from forwarder.opencl.client.core.types cimport (
    Extent, Mapping, device_count, device_number, devices_of,
)
from forwarder.opencl.common.serialize cimport bytes_add, bytes_free
from pyx.includes.opencl cimport *

cdef enum:
    HOST_ACCESS = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS
    HOST_POINTER = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR


cdef inline bint has_several(uint64_t bits) noexcept nogil:
    return bits & (bits - 1) != 0


cdef int check_flags(uint64_t flags) noexcept nogil:
    if (flags & ~<uint64_t>(DEVICE_ACCESS | HOST_ACCESS | HOST_POINTER)
            or has_several(flags & DEVICE_ACCESS) or has_several(flags & HOST_ACCESS)
            or (flags & CL_MEM_USE_HOST_PTR and has_several(flags & HOST_POINTER))):
        return CL_INVALID_VALUE
    return 0


cdef int check_host_pointer(uint64_t flags, const void* pointer) noexcept nogil:
    cdef bint wanted = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0
    return 0 if wanted == (pointer != NULL) else CL_INVALID_HOST_PTR


cdef int inherit_flags(const Memory* parent, uint64_t* flags) noexcept nogil:
    cdef uint64_t device = flags[0] & DEVICE_ACCESS, host = flags[0] & HOST_ACCESS
    cdef uint64_t parent_device = parent.flags & DEVICE_ACCESS
    cdef uint64_t parent_host = parent.flags & HOST_ACCESS
    if (check_flags(flags[0]) or flags[0] & HOST_POINTER
            or (device and parent_device & ~CL_MEM_READ_WRITE and device != parent_device)
            or (host & ~CL_MEM_HOST_NO_ACCESS and parent_host and host != parent_host)):
        return CL_INVALID_VALUE
    flags[0] = (device or parent_device) | (host or parent_host) | parent.flags & HOST_POINTER
    return 0


cdef uint64_t max_over_devices(const Context* context, unsigned name) noexcept nogil:
    cdef uint64_t largest = 0
    cdef unsigned at
    for at in range(device_count(context)):
        largest = max(largest, device_number(devices_of(context)[at], name))
    return largest


cdef void destroy(void* object) noexcept nogil:
    cdef Memory* memory = <Memory*>object
    free_initial_data(memory)
    if memory.map_base != NULL:
        munmap(memory.map_base, memory.size)
    bytes_free(&memory.extents)
    bytes_free(&memory.mappings)
    drop(memory.parent)
    drop(memory.context)


cdef Memory* memory_new(Context* context, Memory* parent, size_t origin, size_t size,
                        uint64_t flags) noexcept nogil:
    cdef Memory* memory = <Memory*>object_new(sizeof(Memory), KIND_MEMORY, destroy)
    cdef Extent whole = Extent(size, 0)
    if memory == NULL:
        return NULL
    memory.context, memory.parent = <Context*>hold(context), <Memory*>hold(parent)
    memory.root, memory.size, memory.type = memory, size, CL_MEM_OBJECT_BUFFER
    memory.flags = flags or CL_MEM_READ_WRITE
    if parent != NULL:
        memory.root, memory.offset = parent.root, parent.offset + origin
        memory.host_pointer = parent.host_pointer + origin if parent.host_pointer != NULL else NULL
    elif not bytes_add(&memory.extents, &whole, sizeof(whole)):
        drop(memory)
        return NULL
    return memory


cdef int check_buffer(const Memory* memory) noexcept nogil:
    return check(memory, KIND_MEMORY) or (CL_INVALID_MEM_OBJECT if memory.element else 0)


cdef int check_image(const Memory* memory) noexcept nogil:
    return check(memory, KIND_MEMORY) or (0 if memory.element else CL_INVALID_MEM_OBJECT)


cdef public void* icd_CreateBuffer(Context* context, uint64_t flags, size_t size, void* pointer,
                                   int* error) noexcept nogil:
    lock_until_return()
    cdef int status = check(context, KIND_CONTEXT) or check_flags(flags)
    if status == 0 and not 0 < size <= max_over_devices(context, CL_DEVICE_MAX_MEM_ALLOC_SIZE):
        status = CL_INVALID_BUFFER_SIZE
    status = status or check_host_pointer(flags, pointer)
    cdef Memory* buffer = NULL if status else memory_new(context, NULL, 0, size, flags)
    if buffer != NULL and flags & CL_MEM_USE_HOST_PTR:
        buffer.initial_data = buffer.host_pointer = <char*>pointer
    elif buffer != NULL and pointer != NULL:
        buffer.initial_data = <char*>malloc(size)
        if buffer.initial_data == NULL:
            return object_or_error(buffer, CL_OUT_OF_HOST_MEMORY, error)
        memcpy(buffer.initial_data, pointer, size)
    return object_or_error(buffer, status, error)


cdef public void* icd_CreateBufferWithProperties(
        Context* context, const uint64_t* properties, uint64_t flags, size_t size, void* pointer,
        int* error) noexcept nogil:
    if properties != NULL and properties[0] != 0:
        return object_or_error(NULL, CL_INVALID_PROPERTY, error)
    return icd_CreateBuffer(context, flags, size, pointer, error)


cdef int check_region(const Memory* parent, const cl_buffer_region* region) noexcept nogil:
    cdef unsigned at
    if region.size == 0:
        return CL_INVALID_BUFFER_SIZE
    if region.origin > parent.size or region.size > parent.size - region.origin:
        return CL_INVALID_VALUE
    for at in range(device_count(parent.context)):
        if region.origin % devices_of(parent.context)[at].alignment == 0:
            return 0
    return CL_MISALIGNED_SUB_BUFFER_OFFSET


cdef public void* icd_CreateSubBuffer(Memory* parent, uint64_t flags, unsigned type,
                                      const void* details, int* error) noexcept nogil:
    lock_until_return()
    cdef const cl_buffer_region* region = <const cl_buffer_region*>details
    if check_buffer(parent) or parent.parent != NULL:
        return object_or_error(NULL, CL_INVALID_MEM_OBJECT, error)
    if type != CL_BUFFER_CREATE_TYPE_REGION or region == NULL:
        return object_or_error(NULL, CL_INVALID_VALUE, error)
    cdef int status = inherit_flags(parent, &flags) or check_region(parent, region)
    return object_or_error(NULL if status else memory_new(parent.context, parent, region.origin,
                                                          region.size, flags), status, error)


cdef public int icd_DescribeMemObject(Memory* memory, unsigned name, Query query) noexcept nogil:
    if name == CL_MEM_TYPE:
        return give_int(query, memory.type)
    if name == CL_MEM_FLAGS:
        return give_long(query, memory.flags)
    if name == CL_MEM_SIZE:
        return give_long(query, memory.size)
    if name == CL_MEM_HOST_PTR:
        return give_pointer(query, memory.host_pointer)
    if name == CL_MEM_MAP_COUNT:
        return give_int(query, memory.mappings.length // sizeof(Mapping))
    if name == CL_MEM_CONTEXT:
        return give_pointer(query, memory.context)
    if name == CL_MEM_ASSOCIATED_MEMOBJECT:
        return give_pointer(query, memory.parent)
    if name == CL_MEM_OFFSET:
        return give_long(query, 0 if memory.element else memory.offset)
    return CL_INVALID_VALUE


cdef public int icd_SetMemObjectDestructorCallback(Memory* memory, void* function,
                                                   void* data) noexcept nogil:
    lock_until_return()
    return check(memory, KIND_MEMORY) or add_destructor(memory, function, data)
