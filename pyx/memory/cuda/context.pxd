from pyx.includes.api cimport SKIFF_CUDA
from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.memory_ops cimport Device

# The contexts that Skiff may have on a device. See work_context.pyx.
cdef enum:
    PRIMARY
    SECONDARY

cdef struct Gpu:
    Device device
    int handle
    int architecture  # 90 for sm_90
    int max_shared_bytes
    pthread_mutex_t opening_lock
    void* contexts[2]  # each is NULL until it is first used
    void* zeroing_streams[2]
    pthread_mutex_t events_lock
    void* idle_events
    void* copy_kernel  # NULL until the first enqueued call
    void* enqueued_calls  # likewise
    int waiting_calls  # enqueued calls that hold up their stream, or will; atomic
    int captured_calls  # those that do so at each launch of a graph; atomic
    int primary_users  # threads that chose the primary context for their work; atomic
    void* deferred  # what is to be freed once no stream waits; under `events_lock`

# The calling thread's state, which cuda_leave restores.
cdef struct SavedContext:
    int which  # the context that was entered
    int* users  # a count to lower, or NULL
    bint pushed
    int capture_mode

cdef extern int cuda_start() noexcept nogil
cdef extern Device* cuda_device_at(unsigned ordinal) noexcept nogil
cdef extern int cuda_major_version() noexcept nogil
# Whether this process has the device's primary context, through Skiff or otherwise.
cdef extern bint cuda_is_in_use(const Device* device) noexcept nogil
# Retains the device's primary context, if Skiff has not yet.
cdef extern int cuda_open(Device* device) noexcept nogil
# Makes a context current until cuda_leave. Do not call cuda_leave if this fails.
cdef extern int cuda_enter_context(Device* device, int which, SavedContext* saved) noexcept nogil
cdef extern void cuda_leave(SavedContext* saved) noexcept nogil


cdef inline int cuda_enter(Device* device, SavedContext* saved) noexcept nogil:
    return cuda_enter_context(device, PRIMARY, saved)


cdef inline int cuda_leave_with(SavedContext* saved, int result) noexcept nogil:
    """Passes on the result of the work that was done in the context."""
    cuda_leave(saved)
    return result


cdef inline bint is_cuda(const Device* device) noexcept nogil:
    return device != NULL and device.ops.code == SKIFF_CUDA
