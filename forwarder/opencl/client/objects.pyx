"""The lock, and the life of the objects that programs hold."""
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.callbacks cimport callback_defer, callback_new, callback_run
from forwarder.opencl.client.exchange cimport post
from forwarder.opencl.client.model cimport Callback, Object
from forwarder.opencl.client.nodes cimport node_in
from forwarder.opencl.common.records cimport Bytes, bytes_add
from forwarder.opencl.protocol cimport MAX_SLOTS, RELEASE, Order, order_of
from pyx.includes.linux cimport (
    pthread_cond_broadcast, pthread_cond_wait, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock,
)


cdef extern from "<search.h>" nogil:
    void* tsearch(const void* key, void** tree, void* compare)
    void* tfind(const void* key, void** tree, void* compare)
    void* tdelete(const void* key, void** tree, void* compare)

cdef extern from "forwarder/opencl/client/dispatch.h" nogil:
    const cl_icd_dispatch dispatch_table

cdef pthread_mutex_t lock
cdef pthread_cond_t changed
cdef Bytes free_slots
cdef uint32_t last_slot
cdef void* listed


cdef void driver_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void driver_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void driver_wait(pthread_cond_t* condition) noexcept nogil:
    pthread_cond_wait(condition, &lock)


cdef void await_change() noexcept nogil:
    driver_wait(&changed)


cdef void announce_change() noexcept nogil:
    pthread_cond_broadcast(&changed)


cdef uint32_t slot_take() noexcept nogil:
    global last_slot
    if free_slots.length:
        free_slots.length -= sizeof(uint32_t)
        return (<uint32_t*>(free_slots.data + free_slots.length))[0]
    if last_slot + 1 == MAX_SLOTS:
        return 0
    last_slot += 1
    return last_slot


cdef void slot_release(uint32_t slot, uint64_t nodes) noexcept nogil:
    cdef Order order = order_of(RELEASE, slot)
    if slot == 0:
        return
    while nodes:
        post(node_in(nodes), &order, NULL, NULL, NULL)
        nodes &= nodes - 1
    bytes_add(&free_slots, &slot, sizeof(slot))


cdef int compare_addresses(const void* one, const void* other) noexcept nogil:
    return (one > other) - (one < other)


cdef inline bint is_argument(int kind) noexcept nogil:
    return kind == A_MEMORY or kind == A_SAMPLER


cdef void* object_new(size_t size, int kind, void (*destroy)(void*) noexcept nogil) noexcept nogil:
    cdef Object* object = <Object*>calloc(1, size)
    if object == NULL:
        return NULL
    object.dispatch, object.kind, object.destroy = &dispatch_table, kind, destroy
    object.references = object.holds = 1
    if kind in (AN_EVENT, A_KERNEL, A_PROGRAM):
        return object
    object.slot = slot_take()
    if object.slot and (not is_argument(kind)
                        or tsearch(object, &listed, <void*>compare_addresses)):
        return object
    slot_release(object.slot, 0)
    free(object)
    return NULL


cdef void* hold(void* object) noexcept nogil:
    if object != NULL:
        (<Object*>object).holds += 1
    return object


cdef void drop(void* handle) noexcept nogil:
    cdef Object* object = <Object*>handle
    if object == NULL:
        return
    while object.holds == 1 and object.farewells != NULL:  # each holds it until it has run
        farewell, object.farewells = object.farewells, object.farewells.next
        callback_defer(farewell)
    object.holds -= 1
    if object.holds > 0:
        return
    if is_argument(object.kind):
        tdelete(object, &listed, <void*>compare_addresses)
    slot_release(object.slot, object.present)
    object.destroy(object)
    (<volatile int*>&object.kind)[0] = 0  # a stale handle is then refused, until it is reused
    free(object)


cdef int check(const void* handle, int kind) noexcept nogil:
    cdef const Object* object = <const Object*>handle
    cdef bint ours = object != NULL and object.dispatch == &dispatch_table
    return 0 if ours and object.kind == kind else kind


cdef int check_listed(const void* pointer, int kind) noexcept nogil:
    return check(pointer, kind) if tfind(pointer, &listed, <void*>compare_addresses) else kind


cdef void* outcome(void* object, int status, int* error) noexcept nogil:
    if status == 0 and object == NULL:
        status = CL_OUT_OF_HOST_MEMORY
    if error != NULL:
        error[0] = status
    if status == 0:
        return object
    drop(object)
    return NULL


cdef int add_farewell(void* handle, void* function, void* data) noexcept nogil:
    cdef Object* object = <Object*>handle
    if function == NULL:
        return CL_INVALID_VALUE
    cdef Callback* farewell = callback_new(object, function, data)
    if farewell == NULL:
        return CL_OUT_OF_HOST_MEMORY
    farewell.next, object.farewells = object.farewells, farewell
    return 0


cdef inline bint is_root_device(const Object* object) noexcept nogil:
    return object.kind == A_DEVICE and object.destroy == NULL


cdef public int object_retain(void* handle, int kind) noexcept nogil:
    take_turn()
    if check(handle, kind):
        return kind
    (<Object*>hold(handle)).references += not is_root_device(<Object*>handle)
    return 0


cdef public int object_release(void* handle, int kind) noexcept nogil:
    take_turn()
    cdef Object* object = <Object*>handle
    if check(handle, kind) or object.references == 0:
        return kind
    if is_root_device(object):
        return 0
    object.references -= 1
    while object.holds == 1 and object.farewells != NULL:
        farewell, object.farewells = object.farewells, object.farewells.next
        callback_run(farewell)
    drop(object)
    return 0
