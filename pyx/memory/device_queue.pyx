"""Pools of lanes. A pool grows to the most that were ever in use at once."""
from libc.errno cimport EINVAL
from libc.stdlib cimport calloc
from libc.string cimport memmove, memset
from posix.stdlib cimport posix_memalign

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.linux cimport (
    getpagesize, pthread_atfork, pthread_mutex_lock, pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load
from pyx.memory.update_lock cimport updates_unlock

cdef Device host  # for its pool alone


cdef void forget_host_lanes() noexcept nogil:
    memset(&host, 0, sizeof(host))


cdef at_load guard_forks() noexcept nogil:
    pthread_atfork(NULL, NULL, forget_host_lanes)


cdef int need_room(Device* device, char** room) noexcept nogil:
    if room[0] != NULL:
        return 0
    if device != NULL:
        return device.ops.allocate_pinned(device, LANE_PIECE, room)
    return 0 if posix_memalign(<void**>room, getpagesize(), LANE_PIECE) == 0 else fail_memory()


cdef int need_scratch(Device* device, Address* scratch) noexcept nogil:
    if device == NULL:
        return need_room(NULL, &scratch.at)
    return 0 if scratch.device != NULL else device.ops.allocate(device, LANE_PIECE, scratch)


cdef int equip(Lane* lane) noexcept nogil:
    """Adds what the lane lacks, so the next taker goes on from where a failure left it."""
    cdef Device* device = lane.device
    cdef int result = 0
    cdef int side
    if device != NULL and lane.queue == NULL:
        result = device.ops.open_queue(device, &lane.queue)
    for side in range(2):
        result = result or need_room(device, &lane.rooms[side])
        result = result or need_scratch(device, &lane.scratch[side])
        result = result or need_scratch(device, &lane.spare[side])
    return result or need_room(device, &lane.notes)


cdef int lane_take(Device* device, const skiff_settings* settings, Lane** out) noexcept nogil:
    cdef Device* pool = device if device != NULL else &host
    cdef int result = device.ops.start() if device != NULL else 0
    out[0] = NULL
    if result < 0:
        return result
    pthread_mutex_lock(&pool.lanes_lock)
    cdef Lane* lane = <Lane*>pool.idle_lanes
    if lane != NULL:
        pool.idle_lanes = lane.next
    pthread_mutex_unlock(&pool.lanes_lock)
    if lane == NULL:
        lane = <Lane*>calloc(1, sizeof(Lane))
        if lane == NULL:
            return fail_memory()
    lane.next, lane.device, lane.settings, lane.turn = NULL, device, settings, 0
    result = equip(lane)
    if result < 0:
        lane_return(lane)
    else:
        out[0] = lane
    return result


cdef void lane_return(Lane* lane) noexcept nogil:
    if lane == NULL or (lane.device != NULL and lane.device.ops.start() < 0):
        return
    cdef Device* pool = lane.device if lane.device != NULL else &host
    lane_finish(lane)
    pthread_mutex_lock(&pool.lanes_lock)
    lane.next = <Lane*>pool.idle_lanes
    pool.idle_lanes = lane
    pthread_mutex_unlock(&pool.lanes_lock)


cdef int lane_copy(Lane* lane, const Address* target, const Address* source,
                   size_t length) noexcept nogil:
    cdef int result = 0
    if length == 0:
        return 0
    if target.device == NULL and source.device == NULL:
        if lane.busy:
            result = lane.device.ops.finish(lane.device, lane.queue)
        if result == 0:
            memmove(target.at, source.at, length)
        return result
    if lane.device == NULL:
        return fail(EINVAL, "device memory cannot be copied on the host")
    lane.busy = True
    return lane.device.ops.copy(lane.device, lane.queue, target, source, length)


cdef int lane_clear(Lane* lane, const Address* target, size_t length) noexcept nogil:
    if lane.device == NULL:
        memset(target.at, 0, length)
        return 0
    lane.busy = True
    return lane.device.ops.clear(lane.device, lane.queue, target, length)


cdef int lane_launch(Lane* lane, void* function, const Value* values, int count,
                     const Grid* grid) noexcept nogil:
    if lane.device == NULL:
        return fail(EINVAL, "a device's kernel cannot run on the host")
    lane.busy = True
    return lane.device.ops.launch(lane.device, lane.queue, function, values, count, grid)


cdef void lane_gather(Lane* lane) noexcept nogil:
    if lane.device != NULL and lane.device.ops.gather != NULL:
        lane.busy = lane.gathering = True
        lane.device.ops.gather(lane.queue)


cdef int lane_finish(Lane* lane) noexcept nogil:
    cdef bint was_busy = lane.busy
    lane.busy, lane.gathering, lane.room_in_use, lane.notes_used = False, False, False, 0
    cdef int result = lane.device.ops.finish(lane.device, lane.queue) if was_busy else 0
    if lane.locked != NULL:
        updates_unlock(lane.locked, &lane.claim)
        lane.locked = NULL
    return result
