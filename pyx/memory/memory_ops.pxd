# The interface of a device memory back end, CUDA or OpenCL. Host memory has no Device.
#
# Any thread may call an entry, and none changes that thread's own CUDA context. A failure is a
# negative errno value, with the cause in this thread's last error: EIO unless a better one fits.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pyx.base.files cimport Bytes
from pyx.includes.api cimport (
    SKIFF_MAX_DEVICE, SKIFF_MAX_TEXT, skiff_place, skiff_scalar, skiff_settings,
)
from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.backing cimport Backing
from pyx.memory.update_lock cimport UpdateLock

cdef enum:
    IPC_KEY_SIZE = 160
    DEVICE_IDENTITY = 16

# Where contiguous bytes start.
cdef struct Address:
    Device* device  # NULL on the host
    void* buffer  # a cl_mem, and then `at` is an offset
    char* at

# What another process of this host needs to open some device memory. It is sent on the wire.
cdef struct IpcKey:
    unsigned char identity[DEVICE_IDENTITY]  # the device's
    unsigned char key[IPC_KEY_SIZE - DEVICE_IDENTITY]

# A kernel's argument. `size` is 0 for a pointer; OpenCL then gets its `buffer` alone.
cdef struct Value:
    Address pointer
    skiff_scalar number
    uint32_t size

cdef struct Grid:
    uint64_t count[3]  # work-items in all, each at least 1; CUDA rounds up to whole groups
    uint32_t group[3]  # all 0 leaves the choice to the back end
    uint32_t shared_bytes

cdef struct MemoryOps:
    unsigned code  # a skiff_memory_kind
    const char* name
    # Loads the driver if need be. Gives the number of devices, or ENODEV and why there is none.
    int (*start)() noexcept nogil
    Device* (*device_at)(unsigned ordinal) noexcept nogil
    # Finds the device that holds the bytes from `low` to `high` around `at`. EINVAL.
    int (*locate)(const skiff_place* place, const char* at, int64_t low, int64_t high,
                  Device** device) noexcept nogil

    # What these two make lasts as long as the process.
    int (*open_queue)(Device* device, void** queue) noexcept nogil
    int (*allocate_pinned)(Device* device, size_t length, char** out) noexcept nogil
    int (*allocate)(Device* device, size_t length, Address* out) noexcept nogil  # zeroed
    # The same, for memory that the program never sees.
    int (*allocate_scratch)(Device* device, size_t length, Address* out) noexcept nogil
    void (*release)(const Address* memory) noexcept nogil
    Backing (*backing_of)(void* buffer) noexcept nogil  # OpenCL only

    # These three only queue the work, in order. One side of a copy may be the host's, and must stay
    # valid until `finish`. For CUDA it may be another CUDA device's.
    int (*copy)(Device* device, void* queue, const Address* target, const Address* source,
                size_t length) noexcept nogil
    int (*clear)(Device* device, void* queue, const Address* target, size_t length) noexcept nogil
    int (*launch)(Device* device, void* queue, void* function, const Value* values, int count,
                  const Grid* grid) noexcept nogil
    int (*finish)(Device* device, void* queue) noexcept nogil
    # Optional: several short launches follow, which may wait for `finish` and fail only there.
    void (*gather)(void* queue) noexcept nogil

    # Records an event on a program's stream. `event` stays NULL if the stream is idle. query_event
    # returns 1 once the event has completed, 0 before, or an error. Neither waits.
    int (*record_event)(Device* device, void* stream, void** event) noexcept nogil
    int (*query_event)(Device* device, void* event) noexcept nogil
    void (*release_event)(Device* device, void* event) noexcept nogil

    # ENOEXEC leaves the compiler's log as the error. Floating point is IEEE's, with no contraction.
    # With `every_function_on_device`, CUDA needs no __device__ qualifiers.
    int (*compile)(Device* device, const skiff_settings* settings, const char* source,
                   bint every_function_on_device, Bytes* binary) noexcept nogil
    # Names the device, driver and compiler, for a cache key.
    int (*describe_compiler)(Device* device, const skiff_settings* settings, char* text,
                             size_t capacity) noexcept nogil
    # ENOEXEC. Threads may launch one function at the same time. Both ignore C++ name mangling.
    int (*load)(Device* device, const Bytes* binary, const char* name,
                void** function) noexcept nogil
    void (*unload)(Device* device, void* function) noexcept nogil

# A CUDA device's primary context, or an OpenCL device in one context. It is never freed.
cdef struct Device:
    const MemoryOps* ops
    unsigned ordinal
    char name[SKIFF_MAX_DEVICE]
    unsigned char identity[DEVICE_IDENTITY]  # a CUDA device's is the same in every process
    char model[SKIFF_MAX_TEXT]
    uint64_t memory
    unsigned units  # multiprocessors, or compute units
    bint is_cpu
    bint has_doubles
    UpdateLock update_lock  # a claim lasts from queueing the work until that has finished
    pthread_mutex_t queues_lock
    void* idle_queues
