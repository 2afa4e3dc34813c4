# A CUDA stream or an OpenCL command queue, with its bounce buffers. One thread at a time uses it.
from libc.stdint cimport uint64_t

from pyx.includes.api cimport SKIFF_MAX_PARAMETERS, skiff_settings
from pyx.memory.memory_ops cimport Address, Device, Grid, Value
from pyx.memory.update_lock cimport Claim, Range, UpdateLock

cdef enum:
    BOUNCE_SIZE = 1 << 20  # the size of each buffer
    QUEUE_RANGES = 4 * SKIFF_MAX_PARAMETERS

cdef struct DeviceQueue:
    DeviceQueue* next
    Device* device  # NULL for host memory, where work is done at once
    void* handle
    const skiff_settings* settings  # those of its current user
    bint busy  # work has been queued since the last finish; that resets this and the next three
    bint batching  # launches are being batched, for a chain that has a kernel
    bint bounce_in_use
    uint64_t arguments_used
    int current  # which bounce and scratch buffer is in use, 0 or 1
    char* bounce[2]  # pinned host memory, for the engine
    Address scratch[2]  # device memory, for the engine
    char* argument_buffer  # pinned host memory, for pyx/fused
    Address spare[2]  # device memory, for pyx/fused
    Claim claim  # on the memory that its work uses
    Range ranges[QUEUE_RANGES]
    UpdateLock* locked  # if not NULL, `claim` is released there when the queue finishes

# Takes a queue from the device's pool, or creates one, which is slow. Its buffers still hold the
# bytes of its last user. device_queue_put waits for its work, and returns it to the pool.
cdef extern int device_queue_get(Device* device, const skiff_settings* settings,
                                 DeviceQueue** queue) noexcept nogil
cdef extern void device_queue_put(DeviceQueue* queue) noexcept nogil
# As in MemoryOps. device_queue_finish returns at once unless the queue is busy.
cdef extern int device_queue_copy(DeviceQueue* queue, const Address* target, const Address* source,
                                  size_t length) noexcept nogil
cdef extern int device_queue_clear(DeviceQueue* queue, const Address* target,
                                   size_t length) noexcept nogil
cdef extern int device_queue_launch(DeviceQueue* queue, void* function, const Value* values,
                                    int count, const Grid* grid) noexcept nogil
cdef extern void device_queue_batch(DeviceQueue* queue) noexcept nogil
cdef extern int device_queue_finish(DeviceQueue* queue) noexcept nogil
