# A lane is a device's queue with its staging buffers. One thread at a time uses it.
from libc.stdint cimport uint64_t

from pyx.includes.api cimport SKIFF_MAX_PARAMETERS, skiff_settings
from pyx.memory.memory_ops cimport Address, Device, Grid, Value
from pyx.memory.update_lock cimport Claim, Range, UpdateLock

cdef enum:
    BOUNCE_SIZE = 1 << 20  # the size of each buffer
    QUEUE_RANGES = 4 * SKIFF_MAX_PARAMETERS

cdef struct DeviceQueue:
    DeviceQueue* next
    Device* device  # NULL for a lane of plain host memory, whose work is done at once
    void* handle
    const skiff_settings* settings  # the taker's
    bint busy  # work has been queued since the last finish; that resets this and the next three
    bint gathering  # it is the steps of a chain that has a kernel
    bint bounce_in_use
    uint64_t arguments_used
    int turn
    char* bounce[2]  # pinned host memory, for the engine
    Address scratch[2]  # device memory, for the engine
    char* argument_buffer  # the same again, for pyx/fused
    Address spare[2]
    Claim claim  # on the memory that its work uses
    Range ranges[QUEUE_RANGES]
    UpdateLock* locked  # NULL unless the claim is for queued launches, and ends as they finish

# From the device's pool, or else new, which is slow. A lane goes back once it has finished.
# Its buffers still have the bytes of its last user.
cdef extern int device_queue_get(Device* device, const skiff_settings* settings,
                                 DeviceQueue** queue) noexcept nogil
cdef extern void device_queue_put(DeviceQueue* queue) noexcept nogil
# As MemoryOps's. device_queue_finish returns at once unless the lane is busy.
cdef extern int device_queue_copy(DeviceQueue* queue, const Address* target, const Address* source,
                                  size_t length) noexcept nogil
cdef extern int device_queue_clear(DeviceQueue* queue, const Address* target,
                                   size_t length) noexcept nogil
cdef extern int device_queue_launch(DeviceQueue* queue, void* function, const Value* values,
                                    int count, const Grid* grid) noexcept nogil
cdef extern void device_queue_gather(DeviceQueue* queue) noexcept nogil
cdef extern int device_queue_finish(DeviceQueue* queue) noexcept nogil
