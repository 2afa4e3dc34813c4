from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.api cimport SKIFF_MAX_PARAMETERS
from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.memory_ops cimport Device, MemoryOps

cdef enum:
    MAX_ARGUMENTS = 4 * SKIFF_MAX_PARAMETERS

# A kernel in one context.
cdef struct Module:
    pthread_mutex_t loading
    void* handle
    void* function
    int is_loaded  # atomic
    int shared_limit_raised  # atomic

cdef struct Function:
    Device* device
    uint64_t serial  # never reused
    char* image
    size_t length
    char* name
    Module modules[2]  # for each context
    int max_threads
    int max_shared_bytes  # dynamic
    int parameter_count  # 0 also when the driver cannot tell
    size_t parameter_sizes[MAX_ARGUMENTS]

cdef extern void cuda_add_modules(MemoryOps* ops) noexcept nogil
# Readies it for a launch in the context `which`. Call it with that context current.
cdef extern int function_handle(Function* function, int which, uint32_t shared_bytes,
                                void** handle) noexcept nogil
