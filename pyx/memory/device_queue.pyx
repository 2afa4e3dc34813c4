"""A pool of queues for each device. It grows to the most that were ever in use at once."""
from libc.errno cimport EINVAL
from libc.stdlib cimport calloc
from libc.string cimport memmove, memset
from posix.stdlib cimport posix_memalign

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport fork_guard, fork_zero_in_child
from pyx.includes.linux cimport getpagesize, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.memory.update_lock cimport update_lock_release

cdef Device host  # for its pool alone


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&host, sizeof(host))


cdef int ensure_pinned(Device* device, char** buffer) noexcept nogil:
    if buffer[0] != NULL:
        return 0
    if device != NULL:
        return device.ops.allocate_pinned(device, BOUNCE_SIZE, buffer)
    return 0 if posix_memalign(<void**>buffer, getpagesize(), BOUNCE_SIZE) == 0 else fail_memory()


cdef int ensure_scratch(Device* device, Address* scratch) noexcept nogil:
    if device == NULL:
        return ensure_pinned(NULL, &scratch.at)
    if scratch.device != NULL:
        return 0
    return device.ops.allocate_scratch(device, BOUNCE_SIZE, scratch)


cdef int allocate_resources(DeviceQueue* queue) noexcept nogil:
    """Allocates only what is missing, so that the next user can go on after a failure."""
    cdef Device* device = queue.device
    cdef int result = 0
    cdef int side
    if device != NULL and queue.handle == NULL:
        result = device.ops.open_queue(device, &queue.handle)
    for side in range(2):
        result = result or ensure_pinned(device, &queue.bounce[side])
        result = result or ensure_scratch(device, &queue.scratch[side])
        result = result or ensure_scratch(device, &queue.spare[side])
    return result or ensure_pinned(device, &queue.argument_buffer)


cdef int device_queue_get(Device* device, const skiff_settings* settings,
                          DeviceQueue** out) noexcept nogil:
    cdef Device* pool = device if device != NULL else &host
    cdef int result = device.ops.start() if device != NULL else 0
    out[0] = NULL
    if result < 0:
        return result
    fork_guard()
    pthread_mutex_lock(&pool.queues_lock)
    cdef DeviceQueue* queue = <DeviceQueue*>pool.idle_queues
    if queue != NULL:
        pool.idle_queues = queue.next
    pthread_mutex_unlock(&pool.queues_lock)
    if queue == NULL:
        queue = <DeviceQueue*>calloc(1, sizeof(DeviceQueue))
        if queue == NULL:
            return fail_memory()
    queue.next, queue.device, queue.settings, queue.current = NULL, device, settings, 0
    result = allocate_resources(queue)
    if result < 0:
        device_queue_put(queue)
    else:
        out[0] = queue
    return result


cdef void device_queue_put(DeviceQueue* queue) noexcept nogil:
    if queue == NULL or (queue.device != NULL and queue.device.ops.start() < 0):
        return
    cdef Device* pool = queue.device if queue.device != NULL else &host
    device_queue_finish(queue)
    pthread_mutex_lock(&pool.queues_lock)
    queue.next = <DeviceQueue*>pool.idle_queues
    pool.idle_queues = queue
    pthread_mutex_unlock(&pool.queues_lock)


cdef int device_queue_copy(DeviceQueue* queue, const Address* target, const Address* source,
                           size_t length) noexcept nogil:
    cdef int result = 0
    if length == 0:
        return 0
    if target.device == NULL and source.device == NULL:
        if queue.busy:
            result = queue.device.ops.finish(queue.device, queue.handle)
        if result == 0:
            memmove(target.at, source.at, length)
        return result
    if queue.device == NULL:
        return fail(EINVAL, "device memory cannot be copied on the host")
    queue.busy = True
    return queue.device.ops.copy(queue.device, queue.handle, target, source, length)


cdef int device_queue_clear(DeviceQueue* queue, const Address* target,
                            size_t length) noexcept nogil:
    if queue.device == NULL:
        memset(target.at, 0, length)
        return 0
    queue.busy = True
    return queue.device.ops.clear(queue.device, queue.handle, target, length)


cdef int device_queue_launch(DeviceQueue* queue, void* function, const Value* values, int count,
                             const Grid* grid) noexcept nogil:
    if queue.device == NULL:
        return fail(EINVAL, "a device's kernel cannot run on the host")
    queue.busy = True
    return queue.device.ops.launch(queue.device, queue.handle, function, values, count, grid)


cdef void device_queue_batch(DeviceQueue* queue) noexcept nogil:
    if queue.device != NULL and queue.device.ops.gather != NULL:
        queue.busy = queue.batching = True
        queue.device.ops.gather(queue.handle)


cdef int device_queue_finish(DeviceQueue* queue) noexcept nogil:
    cdef bint was_busy = queue.busy
    queue.busy, queue.batching, queue.bounce_in_use, queue.arguments_used = False, False, False, 0
    cdef int result = queue.device.ops.finish(queue.device, queue.handle) if was_busy else 0
    if queue.locked != NULL:
        update_lock_release(queue.locked, &queue.claim)
        queue.locked = NULL
    return result
