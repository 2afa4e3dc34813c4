"""Contexts. Each node has a native context with its own devices."""
from libc.stdint cimport intptr_t, uint32_t, uint64_t

from forwarder.opencl.client.api.devices cimport check_platform, devices_of_type
from forwarder.opencl.client.core.callbacks cimport contexts_add, contexts_remove
from forwarder.opencl.client.core.channel cimport SyncRpc, node_in, rpc_start, rpc_wait
from forwarder.opencl.client.core.objects cimport (
    add_destructor, check, drop, hold, lock_until_return, object_new, object_or_error,
)
from forwarder.opencl.client.core.queries cimport Query, give, give_int
from forwarder.opencl.client.core.types cimport (
    MAX_NODES, Context, Device, context_find, device_count, devices_of,
)
from forwarder.opencl.common.serialize cimport Bytes, bytes_add, bytes_free, bytes_view
from forwarder.opencl.protocol cimport CONTEXT, request_of
from pyx.includes.opencl cimport *


cdef void destroy(void* object) noexcept nogil:
    cdef Context* context = <Context*>object
    cdef unsigned at
    contexts_remove(context)
    for at in range(device_count(context)):
        drop(devices_of(context)[at])
    bytes_free(&context.devices)
    bytes_free(&context.properties)
    bytes_free(&context.formats)


cdef int check_properties(const intptr_t* properties, size_t* size) noexcept nogil:
    cdef bint has_platform = False, has_sync = False
    cdef size_t at = 0
    while properties != NULL and properties[at] != 0:
        if properties[at] == CL_CONTEXT_PLATFORM and not has_platform:
            has_platform = True
            if properties[at + 1] == 0 or check_platform(<void*>properties[at + 1]):
                return CL_INVALID_PLATFORM
        elif properties[at] == CL_CONTEXT_INTEROP_USER_SYNC and not has_sync:
            has_sync = True
        else:
            return CL_INVALID_PROPERTY
        at += 2
    size[0] = (at + 1) * sizeof(intptr_t) if properties != NULL else 0
    return 0


cdef int create_on_nodes(Context* context) noexcept nogil:
    cdef SyncRpc calls[MAX_NODES]
    cdef Bytes handles = bytes_view(NULL, 0)
    cdef uint64_t nodes = context.nodes
    cdef unsigned asked = 0, at
    cdef int status = 0, own
    context.head.present = nodes
    while nodes:
        handles.length = 0
        for at in range(device_count(context)):
            if devices_of(context)[at].node == node_in(nodes):
                bytes_add(&handles, &devices_of(context)[at].head.handle, sizeof(uint32_t))
        rpc_start(node_in(nodes), request_of(CONTEXT, context.head.handle), &handles, &calls[asked])
        asked, nodes = asked + 1, nodes & (nodes - 1)
    for at in range(asked):
        own = rpc_wait(&calls[at])
        status = status or (CL_DEVICE_NOT_AVAILABLE if calls[at].node.lost else own)
        bytes_free(&calls[at].response)
    bytes_free(&handles)
    return status


cdef void* create(const intptr_t* properties, unsigned count, Device** devices, void* notify,
                  void* data, int* error) noexcept nogil:
    cdef size_t size = 0
    cdef unsigned at
    cdef int status = check_properties(properties, &size)
    if status == 0 and (devices == NULL or count == 0 or (notify == NULL and data != NULL)):
        status = CL_INVALID_VALUE
    for at in range(0 if status else count):
        status = status or check(devices[at], KIND_DEVICE)
    cdef Context* context = NULL if status else <Context*>object_new(sizeof(Context), KIND_CONTEXT,
                                                                     destroy)
    if context == NULL:
        return object_or_error(NULL, status, error)
    contexts_add(context)
    bytes_add(&context.properties, properties, size)
    for at in range(count):
        if context_find(context, devices[at]) < 0 and bytes_add(&context.devices, &devices[at],
                                                                sizeof(Device*)):
            context.nodes |= (<Device*>hold(devices[at])).node.bit
    if context.devices.failed or context.properties.failed:
        return object_or_error(context, CL_OUT_OF_HOST_MEMORY, error)
    status = create_on_nodes(context)
    context.notify, context.notify_data = notify, data
    return object_or_error(context, status, error)


cdef public void* icd_CreateContext(const intptr_t* properties, unsigned count, Device** devices,
                                    void* notify, void* data, int* error) noexcept nogil:
    lock_until_return()
    return create(properties, count, devices, notify, data, error)


cdef public void* icd_CreateContextFromType(const intptr_t* properties, uint64_t type, void* notify,
                                            void* data, int* error) noexcept nogil:
    lock_until_return()
    cdef Bytes found = bytes_view(NULL, 0)
    cdef size_t size
    cdef int status = check_properties(properties, &size) or devices_of_type(type, &found)
    cdef void* context = (object_or_error(NULL, status, error) if status
                          else create(properties, found.length // sizeof(Device*),
                                      <Device**>found.data, notify, data, error))
    bytes_free(&found)
    return context


cdef public int icd_DescribeContext(Context* context, unsigned name, Query query) noexcept nogil:
    if name == CL_CONTEXT_NUM_DEVICES:
        return give_int(query, device_count(context))
    if name == CL_CONTEXT_DEVICES:
        return give(query, context.devices.data, context.devices.length)
    if name == CL_CONTEXT_PROPERTIES:
        return give(query, context.properties.data, context.properties.length)
    return CL_INVALID_VALUE


cdef public int icd_SetContextDestructorCallback(Context* context, void* function,
                                                 void* data) noexcept nogil:
    lock_until_return()
    return check(context, KIND_CONTEXT) or add_destructor(context, function, data)
