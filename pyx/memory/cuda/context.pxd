from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.memory_ops cimport Device

cdef struct Gpu:
    Device device
    int handle
    int architecture  # 90 for sm_90
    int most_shared_bytes
    pthread_mutex_t opening_lock
    void* context  # NULL until the device is first used
    void* zeroing_stream
    pthread_mutex_t marks_lock
    void* idle_events

# What cuda_leave puts back.
cdef struct Visit:
    bint pushed
    int capture_mode

cdef extern int cuda_start() noexcept nogil
cdef extern Device* cuda_device_at(unsigned ordinal) noexcept nogil
cdef extern int cuda_major_version() noexcept nogil
# Retains the device's primary context, if Skiff has not yet.
cdef extern int cuda_open(Device* device) noexcept nogil
# Makes that context this thread's until cuda_leave, which is not called if this fails.
cdef extern int cuda_enter(Device* device, Visit* visit) noexcept nogil
cdef extern void cuda_leave(Visit* visit) noexcept nogil
