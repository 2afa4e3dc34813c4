"""Sub-devices. One request counts them, and a second creates them."""
from libc.stdint cimport intptr_t, uint32_t
from libc.string cimport memcpy, memset

from forwarder.opencl.client.api.devices cimport device_describe, device_new
from forwarder.opencl.client.core.channel cimport SyncRpc, rpc_start, rpc_wait
from forwarder.opencl.client.core.objects cimport check, drop, lock_until_return
from forwarder.opencl.client.core.types cimport Device
from forwarder.opencl.common.serialize cimport (
    Bytes, Record, bytes_add, bytes_free, bytes_view, info_add, info_find, record_data,
)
from forwarder.opencl.protocol cimport (
    DEVICE_INFO, HANDLES, PARTITION, PROPERTIES, Request, request_of,
)
from pyx.includes.opencl cimport *


cdef int request_partition(Device* device, const intptr_t* properties, Device** parts,
                           unsigned count, SyncRpc* call) noexcept nogil:
    cdef Request request = request_of(PARTITION, 0)
    cdef Bytes payload = bytes_view(NULL, 0)
    cdef size_t length = 2, at  # without the final zero
    if properties[0] == CL_DEVICE_PARTITION_BY_COUNTS:
        while properties[length - 1] != 0:
            length += 1
    elif properties[0] not in (CL_DEVICE_PARTITION_EQUALLY, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN):
        length = 1
    # Two more zeros, in case the program ends a list of counts with only one.
    cdef Record* record = info_add(&payload, PROPERTIES, 0, NULL, (length + 2) * sizeof(intptr_t))
    if record != NULL:
        memset(record_data(record), 0, record.size)
        memcpy(record_data(record), properties, length * sizeof(intptr_t))
    record = info_add(&payload, HANDLES, 0, NULL, count * sizeof(uint32_t))
    for at in range(<size_t>count if record != NULL else 0):
        (<uint32_t*>record_data(record))[at] = parts[at].head.handle
    request.source.handle = device.head.handle
    rpc_start(device.node, request, &payload, call)
    bytes_free(&payload)
    return rpc_wait(call)


cdef int create_parts(Device* device, const intptr_t* properties, Device** parts,
                      unsigned count) noexcept nogil:
    cdef SyncRpc call
    cdef const Record* info
    cdef int status = 0
    cdef unsigned at
    call.response = bytes_view(NULL, 0)
    for at in range(count):
        parts[at] = device_new(device.node, device)
        status = status if parts[at] != NULL else CL_OUT_OF_HOST_MEMORY
    status = status or request_partition(device, properties, parts, count, &call)
    for at in range(count):
        info = info_find(&call.response, DEVICE_INFO, at)
        if status:
            drop(parts[at])
        elif info != NULL:
            bytes_add(&parts[at].info, record_data(info), info.size)
            device_describe(parts[at])
    bytes_free(&call.response)
    return status


cdef public int icd_CreateSubDevices(Device* device, const intptr_t* properties, unsigned capacity,
                                     Device** parts, unsigned* given) noexcept nogil:
    lock_until_return()
    cdef SyncRpc call
    if check(device, KIND_DEVICE) or properties == NULL:
        return check(device, KIND_DEVICE) or CL_INVALID_VALUE
    cdef int status = request_partition(device, properties, NULL, 0, &call)
    bytes_free(&call.response)
    if status == 0 and parts != NULL:
        status = (create_parts(device, properties, parts, call.values[0])
                  if capacity >= call.values[0] else CL_INVALID_VALUE)
    if status == 0 and given != NULL:
        given[0] = call.values[0]
    return status
