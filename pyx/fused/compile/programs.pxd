# Turns source into a loaded function, through a cache in the process and another on disk.
from libc.stdio cimport FILE

from pyx.fused.compile.disk_cache cimport Digest
from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.memory_ops cimport Device

cdef enum Form:
    GENERATED_SOURCE
    WHOLE_SOURCE
    PREBUILT_BINARY

cdef struct ProgramSpec:
    Form form
    const char* code  # source ends with a NUL
    size_t length
    const char* name

cdef struct Program:
    Program* next
    Device* device
    Digest key
    int references
    pthread_mutex_t building
    void* function
    void* library  # on the host

# A list of one kernel's programs, one for each device. Threads may search it while others add.
cdef struct Build:
    Build* next
    Program* program

ctypedef void (*Writer)(FILE* out, const Device* device, const void* context) noexcept nogil

# Both add a program for the queue's device to `builds`.
cdef extern int program_build(const DeviceQueue* queue, const ProgramSpec* spec,
                              Build** builds) noexcept nogil
# The source is device_src/dialect.h, device_src/halves.h, and what `write` adds.
cdef extern int program_from_writer(const DeviceQueue* queue, Writer write, const void* context,
                                    const char* name, Build** builds) noexcept nogil
# The function for a device, or NULL.
cdef extern void* build_find(Build** builds, const Device* device) noexcept nogil
cdef extern void builds_free(Build* builds) noexcept nogil
