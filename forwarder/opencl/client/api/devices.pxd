from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Device, Node
from forwarder.opencl.common.serialize cimport Bytes


cdef extern Device* device_new(Node* node, Device* parent) noexcept nogil
# Caches the limits that each launch checks. Call it once `info` is filled.
cdef extern void device_describe(Device* device) noexcept nogil
# NULL stands for Skiff's platform.
cdef extern int check_platform(const void* platform) noexcept nogil
# Adds the devices to `found`, which the caller frees.
cdef extern int devices_of_type(uint64_t type, Bytes* found) noexcept nogil
