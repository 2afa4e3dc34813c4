from libc.stdint cimport int64_t, uint64_t

from pyx.includes.opencl cimport cl_device_id
from pyx.memory.memory_ops cimport Device

# An OpenCL device in one context. That is Skiff's own for a listed device, or else a program's.
cdef struct OpenClDevice:
    Device device
    OpenClDevice* next
    cl_device_id id
    void* context  # Skiff's own is NULL until the device is first used
    void* zeroing_queue
    int64_t allocated

cdef extern uint64_t device_number(void* id, unsigned name) noexcept nogil
cdef extern int opencl_start() noexcept nogil
cdef extern Device* opencl_device_at(unsigned ordinal) noexcept nogil
# Creates the context and the zeroing queue, if they do not exist yet.
cdef extern int opencl_open(Device* device) noexcept nogil
cdef extern int opencl_open_queue(Device* device, void** queue) noexcept nogil
# Finds the device of `queue` if that belongs to the context, or else the context's first.
cdef extern int opencl_device_in(void* context, void* queue, Device** device) noexcept nogil
