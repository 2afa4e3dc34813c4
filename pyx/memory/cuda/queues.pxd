from libc.stdint cimport uint64_t

from pyx.memory.cuda.context cimport SavedContext
from pyx.memory.cuda.modules cimport Function
from pyx.memory.memory_ops cimport MemoryOps

# Its arguments follow it, 8 bytes each.
cdef struct Launch:
    uint64_t serial  # identifies the function, and is never reused
    Function* function
    unsigned groups[3]
    unsigned group[3]
    unsigned shared_bytes
    uint64_t argument_count

cdef extern void cuda_add_queues(MemoryOps* ops) noexcept nogil
cdef extern int queue_launch(void* queue, const Launch* launch) noexcept nogil
# Submits any batched launches, and gives the stream. On success, call cuda_leave afterwards.
cdef extern int queue_enter(void* queue, SavedContext* saved, void** stream) noexcept nogil
