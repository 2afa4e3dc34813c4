from libc.stdint cimport int64_t

from pyx.memory.memory_ops cimport Device

# An OpenCL device in one context: Skiff's own for those that are listed, or else a program's.
cdef struct Accelerator:
    Device device
    Accelerator* next
    void* id
    void* context  # Skiff's own is NULL until the device is first used
    void* zeroing_queue
    int64_t allocated

cdef extern int opencl_start() noexcept nogil
cdef extern Device* opencl_device_at(unsigned ordinal) noexcept nogil
# Makes the context and the zeroing queue, if they are not there yet.
cdef extern int opencl_open(Device* device) noexcept nogil
cdef extern int opencl_open_queue(Device* device, void** queue) noexcept nogil
# The device of that context which `queue` feeds, or else its first.
cdef extern int opencl_device_in(void* context, void* queue, Device** device) noexcept nogil
