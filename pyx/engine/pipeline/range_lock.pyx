"""Takes the update lock (memory/update_lock.pyx) for the memory that a request uses."""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.base.fork cimport fork_zero_in_child
from pyx.engine.core.endpoint cimport fail_cancelled
from pyx.engine.pipeline.task cimport task_check_open
from pyx.fused.kernels.timer cimport kernel_timer_restart
from pyx.includes.api cimport SKIFF_CONST, SKIFF_MAX_PARAMETERS, SKIFF_POINTER
from pyx.includes.atomic cimport atomic_get, atomic_publish
from pyx.includes.startup cimport at_load
from pyx.memory.backing cimport BACKING_NOT_SOUGHT, BACKING_PRIVATE, Backing, backing_on_host
from pyx.memory.device_queue cimport QUEUE_RANGES, device_queue_batch, device_queue_finish
from pyx.memory.update_lock cimport (
    Claim, claim_start, update_lock_acquire, update_lock_extend, update_lock_release,
)

cdef UpdateLock host_lock


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&host_lock, sizeof(host_lock))


cdef UpdateLock* update_lock_of(const Device* device) noexcept nogil:
    return &host_lock if device == NULL else <UpdateLock*>&device.update_lock


cdef void find_backing(Window* window) noexcept nogil:
    cdef const Device* device = window.start.device
    cdef Backing found = Backing(BACKING_PRIVATE, 0)
    if atomic_get(&window.backing.object) != BACKING_NOT_SOUGHT:
        return
    if device == NULL:
        found = backing_on_host(window.start.at, window.info.length, window.region.file,
                                window.region.file_offset)
    elif window.start.buffer != NULL:
        found = device.ops.backing_of(window.start.buffer)
    atomic_publish(&window.backing.shift, found.shift)
    atomic_publish(&window.backing.object, found.object)


cdef void set_range(Range* range, const Window* window, const Span* part,
                    bint written) noexcept nogil:
    cdef bint whole = part == NULL or part.layout != NULL
    range.buffer, range.written = window.start.buffer, written
    range.low = <uint64_t>window.start.at if whole else <uint64_t>part.base
    range.high = range.low + (window.info.length if whole else part.length)
    range.backing.object = atomic_get(&window.backing.object)
    range.backing.shift = atomic_get(&window.backing.shift)


cdef int check_task_cancelled(const void* context) noexcept nogil:
    cdef const Task* task = <const Task*>context
    kernel_timer_restart()  # the time spent behind others' kernels is not this one's
    if atomic_get(task.cancelled):
        return fail_cancelled()
    return task_check_open(task)


cdef int list_ranges(const Task* task, const Span* span, bint writing,
                     Range* ranges) noexcept nogil:
    """One range for each of the task's windows. A kernel may use all of any that it points to."""
    cdef int at, count = span != NULL
    cdef unsigned flags
    for at in range(task.window_count):
        find_backing(task.windows[at])
    if span != NULL:
        set_range(ranges, task.windows[0], span, writing)
    for at in range(2 * count, <int>task.kernel.parameter_count if task.kernel != NULL else 0):
        flags = task.kernel.parameters[at].flags
        if flags & SKIFF_POINTER:
            set_range(&ranges[count], task.windows[count], NULL, not flags & SKIFF_CONST)
            count += 1
    return count


cdef int task_lock(const Task* task, DeviceQueue* queue, bint writing) noexcept nogil:
    cdef int result = device_queue_finish(queue)
    if result < 0:
        return result
    claim_start(&queue.claim, queue.ranges, list_ranges(task, &task.span, writing, queue.ranges),
                NULL if task.exclusive else <void*>task, task.kernel != NULL)
    return update_lock_acquire(update_lock_of(queue.device), &queue.claim, check_task_cancelled,
                               task)


cdef int task_unlock(DeviceQueue* queue) noexcept nogil:
    cdef int result = device_queue_finish(queue)
    if queue.claim.held:
        update_lock_release(update_lock_of(queue.device), &queue.claim)
    return result


cdef int launch_lock(const Task* task, DeviceQueue* queue) noexcept nogil:
    """A chain's earlier launches may still hold the lock. It extends their claim if it can, and
    otherwise finishes them before it waits."""
    cdef UpdateLock* lock = update_lock_of(queue.device)
    cdef Range ranges[SKIFF_MAX_PARAMETERS]
    cdef bint batching = queue.batching
    cdef Claim wanted
    cdef int result
    claim_start(&wanted, ranges, list_ranges(task, NULL, False, ranges), NULL, True)
    if queue.locked != NULL:
        if (queue.claim.count + wanted.count <= QUEUE_RANGES
                and update_lock_extend(lock, &queue.claim, &wanted)):
            return 0
        result = device_queue_finish(queue)
        if result < 0:
            return result
        if batching:
            device_queue_batch(queue)
    memcpy(queue.ranges, ranges, wanted.count * sizeof(Range))
    claim_start(&queue.claim, queue.ranges, wanted.count, NULL, True)
    result = update_lock_acquire(lock, &queue.claim, check_task_cancelled, task)
    queue.locked = lock if result == 0 else NULL
    return result
