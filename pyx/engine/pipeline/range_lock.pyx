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
from pyx.memory.backing cimport (
    BACKING_NOT_SOUGHT, BACKING_PRIVATE, BACKING_UNKNOWN, Backing, Mapping, backing_on_host,
)
from pyx.memory.device_queue cimport QUEUE_RANGES, device_queue_batch, device_queue_finish
from pyx.memory.layout cimport is_vectored
from pyx.memory.span cimport span_extent
from pyx.memory.update_lock cimport (
    Claim, claim_start, update_lock_acquire, update_lock_extend, update_lock_release,
)

cdef UpdateLock host_lock


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&host_lock, sizeof(host_lock))


cdef UpdateLock* update_lock_of(const Device* device) noexcept nogil:
    return &host_lock if device == NULL else <UpdateLock*>&device.update_lock


cdef void publish_backing(Window* window, Backing found) noexcept nogil:
    atomic_publish(&window.backing.shift, found.shift)
    atomic_publish(&window.backing.object, found.object)


cdef Backing backing_of(const Window* window) noexcept nogil:
    cdef uint64_t object = atomic_get(&window.backing.object)
    return Backing(object, atomic_get(&window.backing.shift))


cdef void find_own_backing(Window* window, Mapping* last) noexcept nogil:
    cdef const Device* device = window.start.device
    cdef Backing found = Backing(BACKING_PRIVATE, 0)
    if has_backing(window):
        return
    if device == NULL:
        found = backing_on_host(window.start.at, window.info.length, window.region.file,
                                window.region.file_offset, last)
    elif window.start.buffer != NULL:
        found = device.ops.backing_of(window.start.buffer)
    publish_backing(window, found)


cdef void share_backing(Window* compound) noexcept nogil:
    cdef Backing common = backing_of(compound.members[0])
    cdef size_t at
    for at in range(compound.member_count):
        if not has_backing(compound.members[at]):
            return
        other = backing_of(compound.members[at])
        if other.object != common.object or other.shift != common.shift:
            common = Backing(BACKING_UNKNOWN, 0)
    publish_backing(compound, common)


cdef void find_backing(Window* window) noexcept nogil:
    cdef Mapping last = Mapping(0, 0, Backing(BACKING_NOT_SOUGHT, 0))
    cdef size_t at
    if window.members == NULL:
        find_own_backing(window, &last)
    elif not has_backing(window):
        for at in range(window.member_count):
            find_own_backing(window.members[at], &last)
        share_backing(window)


cdef void set_range(Range* range, const Window* window, const Span* span, uint64_t position,
                    uint64_t length, bint written) noexcept nogil:
    range.buffer, range.written, range.backing = window.start.buffer, written, backing_of(window)
    # To measure scattered blocks for each piece would take longer than it could save.
    if span == NULL or (span.layout != NULL and not is_vectored(span.layout)):
        range.low = <uint64_t>window.start.at
        range.high = range.low + window.info.length
    else:
        reach = span_extent(span, position, length)
        range.low, range.high = <uint64_t>span.base + reach.low, <uint64_t>span.base + reach.high


cdef int check_task_cancelled(const void* context) noexcept nogil:
    cdef const Task* task = <const Task*>context
    kernel_timer_restart()  # the time spent behind others' kernels is not this one's
    if atomic_get(task.cancelled):
        return fail_cancelled()
    return task_check_open(task)


cdef int list_ranges(const Task* task, int count, Range* ranges) noexcept nogil:
    """Adds a range for each window after the first `count`. A kernel may use all of any that it
    points to."""
    cdef int at
    cdef unsigned flags
    for at in range(2 * count, <int>task.kernel.parameter_count if task.kernel != NULL else 0):
        flags = task.kernel.parameters[at].flags
        if flags & SKIFF_POINTER:
            find_backing(task.windows[count])
            set_range(&ranges[count], task.windows[count], NULL, 0, 0, not flags & SKIFF_CONST)
            count += 1
    return count


cdef int task_lock(const Task* task, DeviceQueue* queue, uint64_t position, uint64_t length,
                   bint writing) noexcept nogil:
    cdef int result = device_queue_finish(queue)
    if result < 0:
        return result
    find_backing(task.windows[0])
    set_range(queue.ranges, task.windows[0], &task.span, position, length, writing)
    claim_start(&queue.claim, queue.ranges, list_ranges(task, 1, queue.ranges),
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
    claim_start(&wanted, ranges, list_ranges(task, 0, ranges), NULL, True)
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
