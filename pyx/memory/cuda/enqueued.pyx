"""Puts calls on the program's streams, and learns when the streams reach them.

Each call launches the copy kernel, which adds the call's slot to a ring in pinned memory. A thread
polls that ring for as long as any call exists. None of this needs the driver after the launch.
"""
from libc.errno cimport ENODEV, ENOSPC, ESTALE
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.system cimport sleep_with_backoff
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer, atomic_swap,
)
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_READY, CU_GRAPH_USER_OBJECT_MOVE, CU_STREAM_WAIT_VALUE_GEQ,
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, cu, cuda_check,
)
from pyx.memory.cuda.context cimport (
    PRIMARY, Gpu, SavedContext, cuda_enter, cuda_leave_with, is_cuda,
)
from pyx.memory.cuda.copy_kernel cimport (
    WAS_REVOKED_BIT, DeviceWords, HostWords, Piece, copy_kernel_launch, copy_kernel_load,
)
from pyx.memory.cuda.pinned_pool cimport pinned_get, pinned_put
from pyx.memory.cuda.streams cimport are_same_stream, stream_describe
from pyx.memory.cuda.work_context cimport (
    cuda_has_waiting_stream, cuda_waiting_begins, cuda_waiting_ends,
)
from pyx.memory.memory_ops cimport Address

cdef enum:
    SLOTS = MAX_ENQUEUED + 1  # no call has slot 0

cdef const double FAULT_CHECK_INTERVAL = 0.1  # seconds

# One device's calls.
cdef struct Calls:
    Calls* next
    Device* device
    uint32_t* ring
    uint32_t position  # of the next entry; atomic
    HostWords* host_words
    DeviceWords* device_words  # the first holds the GPU's position in the ring
    uint32_t slots_used
    uint32_t idle_count
    uint32_t idle_slots[SLOTS]
    Enqueued* by_slot[SLOTS]

cdef pthread_mutex_t opening_lock
cdef pthread_mutex_t polling_lock  # taken before any endpoint's
cdef pthread_mutex_t lock  # for the slots, and all that follows
cdef Calls* devices
cdef Enqueued* holding  # those that now hold up a stream
cdef Enqueued* dropped  # by their graphs
cdef int call_count
cdef bint has_poller
cdef int64_t activity  # changes when the poller should be quick; atomic


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&devices, sizeof(devices))


cdef inline Calls* calls_of(const Enqueued* call) noexcept nogil:
    return <Calls*>atomic_get_pointer(&(<Gpu*>call.device).enqueued_calls)


cdef inline uint32_t released_value(const Enqueued* call) noexcept nogil:
    """It rises with each use of a slot, so a stream that is slow to see its own still goes on."""
    return call.launch.released + 1


cdef int check_device(Device* device) noexcept nogil:
    """After a kernel's fault, no stream reaches anything again."""
    cdef SavedContext saved
    cdef int status = cuda_enter(device, &saved)
    if status < 0:
        return status
    status = cuda_leave_with(&saved, cu().StreamQuery((<Gpu*>device).zeroing_streams[PRIMARY]))
    return 0 if status == CUDA_ERROR_NOT_READY else cuda_check(status, "finish the stream's work")


# Polling

cdef void enqueued_drop(Enqueued* call) noexcept nogil:
    global call_count
    if atomic_add(&call.references, -1) > 0:
        return
    cdef Calls* calls = calls_of(call) if call.slot else NULL
    cdef uint32_t slot = call.slot
    cdef Piece* pieces = <Piece*>call.launch.pieces
    cdef size_t size = call.pieces_size
    if call.graph != NULL and call.holds_stream and call.launch.entry:
        cuda_waiting_ends(call.device, True)
    if calls != NULL:
        pthread_mutex_lock(&lock)
        calls.by_slot[slot] = NULL
        pthread_mutex_unlock(&lock)
    call.destroy(call)
    if pieces != NULL:
        pinned_put(pieces, size)
    if calls != NULL:
        pthread_mutex_lock(&lock)
        calls.idle_slots[calls.idle_count] = slot
        calls.idle_count += 1
        call_count -= 1
        pthread_mutex_unlock(&lock)


cdef void enqueued_finish(Enqueued* call) noexcept nogil:
    cdef Enqueued** link = &holding
    if call.holds_stream:
        pthread_mutex_lock(&lock)
        call.holds -= 1
        while link[0] != call:
            link = &link[0].next_holding
        if call.holds == 0:
            link[0] = call.next_holding
        pthread_mutex_unlock(&lock)
        atomic_set(&call.launch.host.released, released_value(call))
        cuda_waiting_ends(call.device, False)
        atomic_add(&activity, 1)
    enqueued_drop(call)


cdef void reach(Enqueued* call, int result) noexcept nogil:
    """The reference of a pending call passes to this run of it."""
    global holding
    if call.graph != NULL:
        atomic_add(&call.references, 1)
    if call.holds_stream:
        if call.graph != NULL:
            atomic_add(&(<Gpu*>call.device).waiting_calls, 1)
        pthread_mutex_lock(&lock)
        if call.holds == 0:
            call.next_holding, holding = holding, call
        call.holds += 1
        pthread_mutex_unlock(&lock)
    call.reached(call, result)


cdef inline uint32_t* next_entry(const Calls* calls) noexcept nogil:
    return &calls.ring[atomic_get(&calls.position) % SLOTS]


cdef inline uint32_t* handled_count(const Calls* calls) noexcept nogil:
    return <uint32_t*>calls.host_words  # those of slot 0


cdef void drain_ring(Calls* calls) noexcept nogil:
    cdef uint32_t entry
    pthread_mutex_lock(&polling_lock)
    while atomic_get(next_entry(calls)):
        entry = <uint32_t>atomic_get(next_entry(calls))
        atomic_set(&calls.by_slot[entry % SLOTS].is_pending, False)
        reach(calls.by_slot[entry % SLOTS], -ESTALE if entry >> WAS_REVOKED_BIT else 0)
        cell = next_entry(calls)
        atomic_add(&calls.position, 1)
        atomic_set(cell, 0)
        atomic_add(handled_count(calls), 1)
        atomic_add(&activity, 1)
    pthread_mutex_unlock(&polling_lock)


cdef void enqueued_poll() noexcept nogil:
    cdef Calls* calls = <Calls*>atomic_get_pointer(&devices)
    while calls != NULL:
        if atomic_get(next_entry(calls)):
            drain_ring(calls)
        calls = calls.next


cdef void fail_pending(Calls* calls) noexcept nogil:
    cdef Enqueued* call
    cdef uint32_t slot
    drain_ring(calls)
    for slot in range(1, <uint32_t>SLOTS):
        pthread_mutex_lock(&lock)
        call = calls.by_slot[slot]
        call = call if call != NULL and atomic_swap(&call.is_pending, False) else NULL
        pthread_mutex_unlock(&lock)
        if call != NULL:
            reach(call, check_device(calls.device))


cdef void check_for_faults() noexcept nogil:
    cdef Calls* calls = <Calls*>atomic_get_pointer(&devices)
    while calls != NULL:
        if check_device(calls.device) < 0:
            fail_pending(calls)
        calls = calls.next


cdef bint poll_once() noexcept nogil:
    """False if no call is left, and then the poller must end."""
    global dropped, has_poller
    pthread_mutex_lock(&lock)
    cdef Enqueued* call = dropped
    cdef bint goes_on = call_count > 0
    dropped, has_poller = NULL, goes_on
    pthread_mutex_unlock(&lock)
    enqueued_poll()  # the ring may still name the dropped ones
    while call != NULL:
        unused, call = call, call.next_dropped
        enqueued_drop(unused)
    return goes_on


cdef void poll_while_calls_exist(void* context, int index) noexcept nogil:
    cdef int64_t seen = 0
    cdef double active_at = now(), checked_at = active_at
    while poll_once():
        if atomic_get(&activity) != seen:
            seen, active_at = atomic_get(&activity), now()
        if now() > max(active_at, checked_at) + FAULT_CHECK_INTERVAL:
            checked_at = now()
            check_for_faults()
        sleep_with_backoff(active_at)


cdef bint stream_is_held(const Device* device, const void* stream) noexcept nogil:
    if not is_cuda(device) or not cuda_has_waiting_stream(device):
        return False
    pthread_mutex_lock(&lock)
    cdef const Enqueued* call = holding
    while call != NULL and (
            call.device != device
            or (call.graph == NULL and not are_same_stream(call.stream, stream))
            or (call.awaited_count != NULL
                and atomic_get(call.awaited_count) != atomic_get(&call.count_seen))):
        call = call.next_holding
    pthread_mutex_unlock(&lock)
    return call != NULL


cdef void enqueued_revoke(Enqueued* call) noexcept nogil:
    cdef double since = now()
    atomic_set(&call.launch.host.revoked, True)
    while atomic_get(&call.launch.host.copying) and check_device(call.device) == 0:
        sleep_with_backoff(since)


# Enqueuing

cdef int allocate_words(Calls* calls) noexcept nogil:
    cdef Address on_device
    cdef int result = (
        pinned_get(calls.device, SLOTS * sizeof(uint32_t), <void**>&calls.ring)
        or pinned_get(calls.device, SLOTS * sizeof(HostWords), <void**>&calls.host_words)
        or calls.device.ops.allocate(calls.device, SLOTS * sizeof(DeviceWords), &on_device))
    if result == 0:
        memset(calls.ring, 0, SLOTS * sizeof(uint32_t))
        memset(calls.host_words, 0, SLOTS * sizeof(HostWords))
        calls.device_words = <DeviceWords*>on_device.at
    return result


cdef int open_calls(Device* device, const skiff_settings* settings) noexcept nogil:
    if (<Gpu*>device).enqueued_calls != NULL:
        return 0
    if cu().StreamWaitValue32 == NULL:
        return fail(ENODEV, "enqueued calls need the driver of CUDA 11.7 or later")
    cdef Calls* calls = <Calls*>calloc(1, sizeof(Calls))
    if calls == NULL:
        return fail_memory()
    calls.device, calls.next = device, devices
    cdef int result = copy_kernel_load(device, settings) or allocate_words(calls)
    if result < 0:
        free(calls)
        return result
    atomic_set_pointer(&devices, calls)
    atomic_set_pointer(&(<Gpu*>device).enqueued_calls, calls)
    return 0


cdef int take_slot(Enqueued* call) noexcept nogil:
    global call_count, has_poller
    cdef Calls* calls = calls_of(call)
    cdef int result = 0
    pthread_mutex_lock(&lock)
    if calls.idle_count == 0 and calls.slots_used == MAX_ENQUEUED:
        result = fail(ENOSPC, "%s may have %d enqueued calls, in its streams and its graphs "
                      "together; use batches, or delete graphs", call.device.name, MAX_ENQUEUED)
    elif not has_poller:
        result = thread_pool_run(poll_while_calls_exist, NULL, 0)
        has_poller = result == 0
    if result == 0:
        calls.slots_used += calls.idle_count == 0
        call.slot = calls.idle_slots[calls.idle_count - 1] if calls.idle_count else calls.slots_used
        calls.idle_count -= calls.idle_count > 0
        calls.by_slot[call.slot] = call
        call_count += 1
    pthread_mutex_unlock(&lock)
    return result


cdef int enqueued_init(Enqueued* call, Device* device, void* stream,
                       const skiff_settings* settings) noexcept nogil:
    call.device, call.stream = device, stream
    cdef int result = stream_describe(stream, &call.device, &call.graph)
    if result == 0 and calls_of(call) == NULL:
        pthread_mutex_lock(&opening_lock)
        result = open_calls(call.device, settings)
        pthread_mutex_unlock(&opening_lock)
    result = result or take_slot(call)
    if result < 0:
        return result
    cdef Calls* calls = calls_of(call)
    cdef CopyLaunch* launch = &call.launch
    launch.host, launch.device = &calls.host_words[call.slot], &calls.device_words[call.slot]
    launch.ring, launch.ring_position = calls.ring, <uint32_t*>calls.device_words
    launch.handled = handled_count(calls)
    launch.ring_size, launch.released = SLOTS, <uint32_t>atomic_get(&launch.host.released)
    atomic_set(&launch.host.revoked, False)
    return 0


cdef int enqueued_reserve_pieces(Enqueued* call, size_t count) noexcept nogil:
    call.pieces_size = count * sizeof(Piece)
    return pinned_get(call.device, call.pieces_size, <void**>&call.launch.pieces)


cdef void drop_later(void* call) noexcept nogil:
    """The driver calls this when the last copy of the graph is gone, and it must not block."""
    global dropped
    pthread_mutex_lock(&lock)
    (<Enqueued*>call).next_dropped, dropped = dropped, <Enqueued*>call
    pthread_mutex_unlock(&lock)


cdef int give_to_graph(Enqueued* call) noexcept nogil:
    cdef void* holder = NULL
    cdef int status = (cu().UserObjectCreate(&holder, call, <void*>drop_later, 1,
                                             CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
                       or cu().GraphRetainUserObject(call.graph, holder, 1,
                                                     CU_GRAPH_USER_OBJECT_MOVE))
    if status == 0:
        atomic_add(&call.references, 1)
    return cuda_check(status, "add a call to the graph")


cdef int launch_kernel(Enqueued* call) noexcept nogil:
    cdef int result = copy_kernel_launch(call.device, PRIMARY, call.stream, &call.launch)
    if result == 0 or call.graph != NULL:
        return result
    # After a fault, the poller may have failed it already.
    if atomic_swap(&call.is_pending, False):
        if call.holds_stream:
            cuda_waiting_ends(call.device, False)
        atomic_add(&call.references, -1)
    return result


cdef int launch_in_context(Enqueued* call) noexcept nogil:
    cdef int result = give_to_graph(call) if call.graph != NULL else 0
    if result < 0:
        return result
    call.launch.entry, call.launch.holds_stream = call.slot, call.holds_stream
    if call.holds_stream:
        cuda_waiting_begins(call.device, call.graph != NULL)
    if call.graph == NULL:
        atomic_add(&call.references, 1)
        atomic_set(&call.is_pending, True)
    result = launch_kernel(call)
    if result < 0 or not call.holds_stream:
        return result
    return cuda_check(cu().StreamWaitValue32(call.stream, <char*>&call.launch.host.released,
                                             released_value(call), CU_STREAM_WAIT_VALUE_GEQ),
                      "make the stream wait")


cdef int enqueued_launch(Enqueued* call) noexcept nogil:
    cdef SavedContext saved
    cdef int result = (cuda_enter(call.device, &saved)
                       or cuda_leave_with(&saved, launch_in_context(call)))
    atomic_add(&activity, 1)
    # If only the wait has failed, the call still runs, and its buffers must outlast that.
    cdef double since = now()
    while result < 0 and call.graph == NULL and atomic_get(&call.references) > 1:
        sleep_with_backoff(since)
    return result
