"""The C API's allocations and copies in device memory."""
from libc.errno cimport EINVAL
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp

from pyx.base.errors cimport fail, fail_memory, struct_export, struct_import
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.system cimport sleep_with_backoff
from pyx.includes.api cimport SKIFF_CUDA, SKIFF_NO_STREAM, SKIFF_OPENCL, skiff_place
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now
from pyx.includes.tree cimport tdelete, tfind, tsearch
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, DeviceQueue, device_queue_copy, device_queue_finish, device_queue_get,
    device_queue_put,
)
from pyx.memory.devices cimport device_named, memory_ops_of, place_read
from pyx.memory.memory_ops cimport Address, Device, MemoryOps

cdef pthread_mutex_t lock
cdef void* tree  # of the Address of each allocation
cdef int64_t live


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&lock, sizeof(lock))
    fork_zero_in_child(&tree, sizeof(tree))
    fork_zero_in_child(&live, sizeof(live))


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Address* one = <const Address*>left
    cdef const Address* other = <const Address*>right
    return (memcmp(&one.buffer, &other.buffer, sizeof(void*))
            or memcmp(&one.at, &other.at, sizeof(char*)))


cdef int remember(const Address* memory) noexcept nogil:
    cdef Address* entry = <Address*>malloc(sizeof(Address))
    if entry == NULL:
        return fail_memory()
    entry[0] = memory[0]
    pthread_mutex_lock(&lock)
    cdef bint listed = tsearch(entry, &tree, compare) != NULL
    pthread_mutex_unlock(&lock)
    if not listed:
        free(entry)
        return fail_memory()
    atomic_add(&live, 1)
    return 0


cdef public int skiff_device_alloc(const char* name, size_t length, skiff_place* place,
                                   void** memory) noexcept nogil:
    cdef Device* device
    cdef Address address
    if memory == NULL:
        return fail(EINVAL, "skiff_device_alloc needs somewhere to store the address")
    memory[0] = NULL
    cdef int result = device_named(name, &device)
    if result == 0 and device == NULL:
        return fail(EINVAL, "skiff_device_alloc is for accelerators; use skiff_alloc for the host")
    result = result or device.ops.allocate(device, length, &address)
    if result < 0:
        return result
    cdef skiff_place made = skiff_place(sizeof(skiff_place), device.ops.code, address.buffer, NULL)
    result = struct_export(place, &made, sizeof(made)) or remember(&address)
    if result < 0:
        device.ops.release(&address)
    else:
        memory[0] = address.at
    return result


cdef public int skiff_device_free(const skiff_place* given, void* memory) noexcept nogil:
    cdef skiff_place place
    if struct_import(&place, sizeof(place), given) < 0:
        return -EINVAL
    cdef Address wanted = Address(NULL, NULL, <char*>memory)
    if place.kind == SKIFF_OPENCL:
        wanted.buffer = place.buffer
    if wanted.buffer == NULL and wanted.at == NULL:
        return 0
    cdef const MemoryOps* ops = memory_ops_of(place.kind)
    cdef int result = ops.start() if ops != NULL else 0
    if result < 0:
        return result
    pthread_mutex_lock(&lock)
    cdef Address** node = <Address**>tfind(&wanted, &tree, compare)
    cdef Address* entry = node[0] if node != NULL else NULL
    tdelete(&wanted, &tree, compare)
    pthread_mutex_unlock(&lock)
    if entry == NULL:
        return fail(EINVAL, "this did not come from skiff_device_alloc, or was already freed")
    entry.device.ops.release(entry)
    free(entry)
    atomic_add(&live, -1)
    return 0


cdef int64_t device_memory_count() noexcept nogil:
    return atomic_get(&live)


cdef int await_stream(Device* device, void* stream) noexcept nogil:
    cdef void* event = NULL
    cdef double since = now()
    if stream == SKIFF_NO_STREAM:
        return 0
    cdef int result = device.ops.record_event(device, stream, &event)
    if result < 0 or event == NULL:
        return result
    while result == 0:
        sleep_with_backoff(since)
        result = device.ops.query_event(device, event)
    device.ops.release_event(device, event)
    return min(result, 0)


cdef int copy_directly(const Address* target, const Address* source, size_t length) noexcept nogil:
    cdef DeviceQueue* queue
    cdef int result = device_queue_get(target.device if target.device != NULL else source.device,
                                       NULL, &queue)
    result = (result or device_queue_copy(queue, target, source, length)
              or device_queue_finish(queue))
    device_queue_put(queue)
    return result


cdef int copy_through_host(Address target, Address source, size_t length) noexcept nogil:
    cdef DeviceQueue* queue
    cdef Address bounce
    cdef size_t step
    cdef int result = device_queue_get(source.device, NULL, &queue)
    while result == 0 and length > 0:
        bounce = Address(NULL, NULL, queue.bounce[0])
        step = min(length, <size_t>BOUNCE_SIZE)
        result = (device_queue_copy(queue, &bounce, &source, step) or device_queue_finish(queue)
                  or copy_directly(&target, &bounce, step))
        target.at += step
        source.at += step
        length -= step
    device_queue_put(queue)
    return result


cdef public int skiff_device_copy(const skiff_place* target_place, void* target_memory,
                                  const skiff_place* source_place, const void* source_memory,
                                  size_t length) noexcept nogil:
    cdef Address target, source
    cdef void* target_stream
    cdef void* source_stream = NULL
    if length > <size_t>INT64_MAX:
        return fail(EINVAL, "cannot copy %zu bytes: no memory is that large", length)
    cdef int result = (place_read(target_place, target_memory, 0, length, &target, &target_stream)
                       or place_read(source_place, source_memory, 0, length, &source,
                                     &source_stream))
    if result < 0 or length == 0:
        return result
    if ((target.device == NULL and target.at == NULL)
            or (source.device == NULL and source.at == NULL)):
        return fail(EINVAL, "skiff_device_copy was given a null address")
    if (target.device != NULL and target.device == source.device and target.buffer == source.buffer
            and target.at < source.at + length and source.at < target.at + length):
        return fail(EINVAL, "the two sides of a copy on a device must not overlap")
    result = (await_stream(target.device, target_stream)
              or await_stream(source.device, source_stream))
    if result < 0:
        return result
    if (target.device == NULL or source.device == NULL or target.device == source.device
            or target.device.ops.code == source.device.ops.code == SKIFF_CUDA):
        return copy_directly(&target, &source, length)
    return copy_through_host(target, source, length)
