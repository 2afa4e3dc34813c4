"""The client's objects, by the numbers that it gave them."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport bytes_add, bytes_at
from forwarder.opencl.protocol cimport MAX_SLOTS, Order
from forwarder.opencl.server.making cimport make_quietly
from pyx.includes.api cimport skiff_settings_number
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve

cdef enum:
    MAX_NESTING = 3  # an image on a sub-buffer of a buffer

cdef uint64_t charged  # by all the worker's sessions


cdef public uint64_t skiff_service_allocated() noexcept nogil:
    return atomic_get(&charged)


cdef Slot* slot_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil:
    cdef Slot* slot = &session.slots[number] if number < session.slot_count else NULL
    cdef Order* order = slot.unmade if slot != NULL else NULL
    if order != NULL and session.nesting < MAX_NESTING:
        slot.unmade = NULL
        session.nesting += 1
        make_quietly(session, order)
        session.nesting -= 1
        free(order)
    if slot != NULL and slot.kind == kind and slot.object != NULL:
        return slot
    status[0] = status[0] or (slot.fault if slot != NULL and slot.kind == kind else 0) or kind
    return NULL


cdef void* object_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil:
    cdef Slot* slot = slot_at(session, number, kind, status)
    return slot.object if slot != NULL else NULL


cdef Bytes objects_at(Session* session, const void* numbers, size_t size, int kind,
                      int* status) noexcept nogil:
    cdef Bytes objects = bytes_at(NULL, 0)
    cdef void* found
    cdef size_t at
    for at in range(size // sizeof(uint32_t)):
        found = object_at(session, (<const uint32_t*>numbers)[at], kind, status)
        bytes_add(&objects, &found, sizeof(found))
    if objects.failed:
        status[0] = CL_OUT_OF_HOST_MEMORY
    return objects


cdef void release(Session* session, int kind, void* object) noexcept nogil:
    if object == NULL:
        return
    if kind == A_MEMORY:
        session.cl.clReleaseMemObject(object)
    elif kind == A_QUEUE:
        if session.unflushed == object:  # releasing flushes it
            session.unflushed = NULL
        session.cl.clReleaseCommandQueue(object)
    elif kind == A_KERNEL:
        session.cl.clReleaseKernel(object)
    elif kind == A_PROGRAM:
        session.cl.clReleaseProgram(object)
    elif kind == A_SAMPLER:
        session.cl.clReleaseSampler(object)
    elif kind == A_CONTEXT:
        session.cl.clReleaseContext(object)
    else:
        session.cl.clReleaseDevice(object)


cdef void slot_clear(Session* session, uint64_t number) noexcept nogil:
    if number < session.slot_count:
        slot = &session.slots[number]
        release(session, A_QUEUE, slot.spare)
        release(session, slot.kind, slot.object)
        atomic_add(&charged, -slot.charge)
        skiff_memory_unreserve(slot.charge if slot.on_host else 0)
        free(slot.unmade)
        memset(slot, 0, sizeof(Slot))


cdef Slot* slot_fill(Session* session, uint64_t number, int kind, void* object,
                     int status) noexcept nogil:
    cdef size_t count = min(2 * number + 64, <uint64_t>MAX_SLOTS)
    cdef Slot* grown
    if session.slot_count <= number < MAX_SLOTS:
        grown = <Slot*>calloc(count, sizeof(Slot))  # whose pages cost nothing until they are used
        if grown != NULL:
            if session.slots != NULL:
                memcpy(grown, session.slots, session.slot_count * sizeof(Slot))
            free(session.slots)
            session.slots, session.slot_count = grown, count
    if number >= session.slot_count:
        release(session, kind, object)
        return NULL
    slot_clear(session, number)
    cdef Slot* slot = &session.slots[number]
    slot.kind, slot.object, slot.fault = kind, object, status
    return slot


cdef void slot_charge(Session* session, Slot* slot, uint64_t number, bint on_host) noexcept nogil:
    # Drivers allocate at first use, so this is early enough.
    cdef uint64_t quota = <uint64_t>skiff_settings_number(session.settings, "memory_quota")
    session.cl.clGetMemObjectInfo(slot.object, CL_MEM_SIZE, sizeof(size_t), &slot.charge, NULL)
    slot.on_host = on_host and skiff_memory_reserve(NULL, slot.charge) == 0
    if ((<uint64_t>atomic_add(&charged, slot.charge) > quota and quota != 0)
            or slot.on_host != on_host):
        slot_fill(session, number, A_MEMORY, NULL, CL_MEM_OBJECT_ALLOCATION_FAILURE)
