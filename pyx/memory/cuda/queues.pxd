from libc.stdint cimport uint64_t

from pyx.includes.api cimport SKIFF_MAX_PARAMETERS
from pyx.memory.memory_ops cimport MemoryOps

cdef enum:
    MAX_ARGUMENTS = 4 * SKIFF_MAX_PARAMETERS

# Its arguments follow it, 8 bytes each.
cdef struct Launch:
    uint64_t serial  # identifies the function, and is never reused
    void* function
    unsigned groups[3]
    unsigned group[3]
    unsigned shared_bytes
    int max_threads
    uint64_t argument_count

cdef extern void cuda_add_queues(MemoryOps* ops) noexcept nogil
# Call these with the context current. queue_stream first submits any batched launches.
cdef extern int queue_launch(void* queue, const Launch* launch) noexcept nogil
cdef extern int queue_stream(void* queue, void** stream) noexcept nogil
