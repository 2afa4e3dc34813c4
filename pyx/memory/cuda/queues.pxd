from libc.stdint cimport uint64_t

from pyx.includes.api cimport SKIFF_MAX_PARAMETERS
from pyx.memory.memory_ops cimport MemoryOps

cdef enum:
    MAX_ARGUMENTS = 4 * SKIFF_MAX_PARAMETERS

# Its arguments follow it, 8 bytes each.
cdef struct Launch:
    uint64_t serial  # the function's, which no other ever has
    void* function
    unsigned groups[3]
    unsigned group[3]
    unsigned shared_bytes
    int most_threads
    uint64_t argument_count

cdef extern void cuda_add_queues(MemoryOps* ops) noexcept nogil
# With the context current. queue_stream gives the stream, once all that was held back is on it.
cdef extern int queue_launch(void* queue, const Launch* launch) noexcept nogil
cdef extern int queue_stream(void* queue, void** stream) noexcept nogil
