"""The driver's lock, handles, and the reference counts of OpenCL objects."""
from libc.stdlib cimport calloc, free

from forwarder.opencl.client.core.callbacks cimport callback_defer, callback_new, callback_run
from forwarder.opencl.client.core.channel cimport node_in, post
from forwarder.opencl.client.core.queries cimport Query, give_int
from forwarder.opencl.client.core.types cimport Callback, Object
from forwarder.opencl.common.serialize cimport Bytes, bytes_add
from forwarder.opencl.protocol cimport MAX_HANDLES, RELEASE, Request, request_of
from pyx.includes.linux cimport (
    pthread_cond_broadcast, pthread_cond_wait, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock,
)
from pyx.includes.opencl cimport *
from pyx.includes.tree cimport tdelete, tfind, tsearch


cdef extern from "forwarder/opencl/client/dispatch.h" nogil:
    const cl_icd_dispatch dispatch_table

ctypedef public int (*Describe)(void* object, unsigned name, Query query) noexcept nogil

cdef pthread_mutex_t lock
cdef pthread_cond_t changed
cdef Bytes free_handles
cdef uint32_t last_handle
cdef void* argument_objects


cdef void driver_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void driver_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void driver_wait(pthread_cond_t* condition) noexcept nogil:
    pthread_cond_wait(condition, &lock)


cdef void await_change() noexcept nogil:
    driver_wait(&changed)


cdef void signal_change() noexcept nogil:
    pthread_cond_broadcast(&changed)


cdef uint32_t handle_allocate() noexcept nogil:
    global last_handle
    if free_handles.length:
        free_handles.length -= sizeof(uint32_t)
        return (<uint32_t*>(free_handles.data + free_handles.length))[0]
    if last_handle + 1 == MAX_HANDLES:
        return 0
    last_handle += 1
    return last_handle


cdef void handle_release(uint32_t handle, uint64_t nodes) noexcept nogil:
    cdef Request request = request_of(RELEASE, handle)
    if handle == 0:
        return
    while nodes:
        post(node_in(nodes), &request, NULL, NULL, NULL)
        nodes &= nodes - 1
    bytes_add(&free_handles, &handle, sizeof(handle))


cdef int compare_addresses(const void* one, const void* other) noexcept nogil:
    return (one > other) - (one < other)


cdef inline bint is_argument(int kind) noexcept nogil:
    return kind == KIND_MEMORY or kind == KIND_SAMPLER


cdef void* object_new(size_t size, int kind, void (*destroy)(void*) noexcept nogil) noexcept nogil:
    cdef Object* object = <Object*>calloc(1, size)
    if object == NULL:
        return NULL
    object.dispatch, object.kind, object.destroy = &dispatch_table, kind, destroy
    object.references = object.holds = 1
    if kind in (KIND_EVENT, KIND_KERNEL, KIND_PROGRAM):
        return object
    object.handle = handle_allocate()
    if object.handle and (not is_argument(kind)
                          or tsearch(object, &argument_objects, compare_addresses)):
        return object
    handle_release(object.handle, 0)
    free(object)
    return NULL


cdef void* hold(void* object) noexcept nogil:
    if object != NULL:
        (<Object*>object).holds += 1
    return object


cdef void drop(void* pointer) noexcept nogil:
    cdef Object* object = <Object*>pointer
    if object == NULL:
        return
    # Each holds the object until it has run.
    while object.holds == 1 and object.destructors != NULL:
        destructor, object.destructors = object.destructors, object.destructors.next
        callback_defer(destructor)
    object.holds -= 1
    if object.holds > 0:
        return
    if is_argument(object.kind):
        tdelete(object, &argument_objects, compare_addresses)
    handle_release(object.handle, object.present)
    object.destroy(object)
    (<volatile int*>&object.kind)[0] = 0  # refuses a stale pointer until its memory is reused
    free(object)


cdef int check(const void* pointer, int kind) noexcept nogil:
    cdef const Object* object = <const Object*>pointer
    cdef bint ours = object != NULL and object.dispatch == &dispatch_table
    return 0 if ours and object.kind == kind else kind


cdef int check_pointer(const void* pointer, int kind) noexcept nogil:
    return check(pointer, kind) if tfind(pointer, &argument_objects, compare_addresses) else kind


cdef void* object_or_error(void* object, int status, int* error) noexcept nogil:
    if status == 0 and object == NULL:
        status = CL_OUT_OF_HOST_MEMORY
    if error != NULL:
        error[0] = status
    if status == 0:
        return object
    drop(object)
    return NULL


cdef int add_destructor(void* pointer, void* function, void* data) noexcept nogil:
    cdef Object* object = <Object*>pointer
    if function == NULL:
        return CL_INVALID_VALUE
    cdef Callback* destructor = callback_new(object, function, data)
    if destructor == NULL:
        return CL_OUT_OF_HOST_MEMORY
    destructor.next, object.destructors = object.destructors, destructor
    return 0


cdef inline bint is_root_device(const Object* object) noexcept nogil:
    return object.kind == KIND_DEVICE and object.destroy == NULL


cdef public int object_retain(void* pointer, int kind) noexcept nogil:
    lock_until_return()
    if check(pointer, kind):
        return kind
    (<Object*>hold(pointer)).references += not is_root_device(<Object*>pointer)
    return 0


cdef public int object_release(void* pointer, int kind) noexcept nogil:
    lock_until_return()
    cdef Object* object = <Object*>pointer
    if check(pointer, kind) or object.references == 0:
        return kind
    if is_root_device(object):
        return 0
    object.references -= 1
    while object.holds == 1 and object.destructors != NULL:
        destructor, object.destructors = object.destructors, object.destructors.next
        callback_run(destructor)
    drop(object)
    return 0


cdef public int object_info(void* pointer, int kind, Describe describe, unsigned references_name,
                            unsigned name, Query query) noexcept nogil:
    lock_until_return()
    if check(pointer, kind):
        return kind
    if name == references_name:
        return give_int(query, (<Object*>pointer).references)
    return describe(pointer, name, query)
