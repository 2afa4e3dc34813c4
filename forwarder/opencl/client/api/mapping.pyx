"""Maps and unmaps. A map reads into this process's memory, and an unmap writes that back."""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap

from forwarder.opencl.client.api.memory cimport check_buffer, check_image
from forwarder.opencl.client.api.regions cimport (
    check_host_access, layer_pitch, use_pixels, use_range,
)
from forwarder.opencl.client.core.commands cimport command_init, submit
from forwarder.opencl.client.core.objects cimport check, lock_until_return
from forwarder.opencl.client.core.transfers cimport transfer_init
from forwarder.opencl.client.core.types cimport (
    READS, WRITES, Command, Event, Mapping, Memory, Queue,
)
from forwarder.opencl.common.serialize cimport bytes_add
from forwarder.opencl.protocol cimport MARKER
from pyx.includes.opencl cimport *


cdef char* base_of(Memory* memory) noexcept nogil:
    cdef Memory* root = memory.root
    cdef void* made
    if memory.host_pointer != NULL:
        return memory.host_pointer
    if root.map_base == NULL:
        made = mmap(NULL, root.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        root.map_base = <char*>made if made != MAP_FAILED else NULL
    return root.map_base + memory.offset if root.map_base != NULL else NULL


cdef int use_mapped(Command* command, Memory* memory, int access,
                    const Mapping* mapping) noexcept nogil:
    if memory.element:
        return use_pixels(command, memory, access, mapping.origin, mapping.region)
    return use_range(command, memory, access, mapping.origin[0], mapping.region[0])


cdef int submit_mapped(Command* command, const Memory* memory, int access, const Mapping* mapping,
                       Event** event, bint blocking) noexcept nogil:
    """With `access` 0 nothing is transferred, and the command is only a marker."""
    if access:
        transfer_init(&command.transfer, mapping.pointer, access == READS, mapping.region[0]
                      * (memory.element or 1), mapping.region, memory.row_pitch, memory.slice_pitch)
    else:
        command.uses[0].access = 0
    return submit(command, event, blocking)


cdef void forget(Memory* memory, Mapping* mapping) noexcept nogil:
    memory.mappings.length -= sizeof(Mapping)
    mapping[0] = (<Mapping*>(memory.mappings.data + memory.mappings.length))[0]


cdef Mapping* mapping_at(Memory* memory, const void* pointer) noexcept nogil:
    """If several mappings have that pointer, this finds the last."""
    cdef Mapping* mapping = <Mapping*>(memory.mappings.data + memory.mappings.length)
    while mapping != <Mapping*>memory.mappings.data:
        mapping -= 1
        if mapping.pointer == pointer:
            return mapping
    return NULL


cdef int map(Command* command, Memory* memory, uint64_t flags, Mapping* mapping, Event** event,
             bint blocking) noexcept nogil:
    cdef bint fresh = flags == CL_MAP_WRITE_INVALIDATE_REGION
    if flags & ~<uint64_t>(CL_MAP_READ | CL_MAP_WRITE) and not fresh:
        return CL_INVALID_VALUE
    mapping.written = flags != CL_MAP_READ
    cdef int status = use_mapped(command, memory, READS, mapping) or check_host_access(
        memory, (READS if flags & CL_MAP_READ else 0) | (WRITES if flags & ~CL_MAP_READ else 0))
    if status or base_of(memory) == NULL:
        return status or CL_MAP_FAILURE
    mapping.pointer = (base_of(memory) + mapping.origin[0] * (memory.element or 1)
                       + mapping.origin[1] * memory.row_pitch
                       + mapping.origin[2] * memory.slice_pitch)
    if not bytes_add(&memory.mappings, mapping, sizeof(Mapping)):
        return CL_OUT_OF_HOST_MEMORY
    status = submit_mapped(command, memory, 0 if fresh else READS, mapping, event, blocking)
    if status and mapping_at(memory, mapping.pointer) != NULL:
        forget(memory, mapping_at(memory, mapping.pointer))
    return status


cdef void* pointer_or_error(const Mapping* mapping, int status, int* error) noexcept nogil:
    if error != NULL:
        error[0] = status
    return NULL if status else mapping.pointer


cdef public void* icd_EnqueueMapBuffer(
        Queue* queue, Memory* buffer, unsigned blocking, uint64_t flags, size_t offset, size_t size,
        unsigned count, Event** waits, Event** event, int* error) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef Mapping mapping
    mapping.pointer, mapping.origin, mapping.region = NULL, [offset, 0, 0], [size, 1, 1]
    cdef int status = (command_init(&command, queue, CL_COMMAND_MAP_BUFFER, MARKER, count, waits)
                       or check_buffer(buffer)
                       or map(&command, buffer, flags, &mapping, event, blocking))
    return pointer_or_error(&mapping, status, error)


cdef public void* icd_EnqueueMapImage(
        Queue* queue, Memory* image, unsigned blocking, uint64_t flags, const size_t* origin,
        const size_t* region, size_t* row_pitch, size_t* slice_pitch, unsigned count, Event** waits,
        Event** event, int* error) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef Mapping mapping
    cdef int status = (command_init(&command, queue, CL_COMMAND_MAP_IMAGE, MARKER, count, waits)
                       or check_image(image))
    if status:
        return pointer_or_error(NULL, status, error)
    cdef size_t layer = layer_pitch(image)
    if origin == NULL or region == NULL or row_pitch == NULL or (layer and slice_pitch == NULL):
        return pointer_or_error(NULL, CL_INVALID_VALUE, error)
    memcpy(mapping.origin, origin, sizeof(mapping.origin))
    memcpy(mapping.region, region, sizeof(mapping.region))
    row_pitch[0] = image.row_pitch
    if slice_pitch != NULL:
        slice_pitch[0] = layer
    return pointer_or_error(&mapping, map(&command, image, flags, &mapping, event, blocking), error)


cdef public int icd_EnqueueUnmapMemObject(Queue* queue, Memory* memory, void* pointer,
                                          unsigned count, Event** waits,
                                          Event** event) noexcept nogil:
    lock_until_return()
    cdef Command command
    cdef int status = (command_init(&command, queue, CL_COMMAND_UNMAP_MEM_OBJECT, MARKER, count,
                                    waits) or check(memory, KIND_MEMORY))
    cdef Mapping* mapping = NULL if status else mapping_at(memory, pointer)
    if mapping == NULL:
        return status or CL_INVALID_VALUE
    status = use_mapped(&command, memory, WRITES, mapping) or submit_mapped(
        &command, memory, WRITES if mapping.written else 0, mapping, event, False)
    if status == 0:
        forget(memory, mapping)
    return status
