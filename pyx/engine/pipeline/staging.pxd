# None of these needs the endpoint's lock. A position counts the initiator's bytes.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, Task
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

# From the bounce buffer to a span. A device may still be copying while the other buffer is filled.
cdef extern int piece_store(DeviceQueue* queue, const Span* target, uint64_t position,
                            uint64_t length) noexcept nogil

# From a span to the bounce buffer. The bytes are there on return.
cdef extern int piece_fetch(DeviceQueue* queue, const Span* source, uint64_t position,
                            uint64_t length) noexcept nogil

# Applies the piece of a write that is in the bounce buffer, under a kernel timer.
cdef extern int piece_apply(DeviceQueue* queue, const Task* task, uint64_t position,
                            uint64_t length) noexcept nogil

# Applies a write straight from the initiator's memory, on the same device.
cdef extern int apply_ipc_source(const Endpoint* ep, DeviceQueue* queue, Task* task) noexcept nogil

# How many elements fit in a bounce buffer, in either of the task's types.
cdef extern uint64_t piece_elements(const Task* task) noexcept nogil

# Runs a read's kernel on at most that many. Returns the bytes that it kept in `packed`.
cdef extern int64_t piece_produce(DeviceQueue* queue, const Task* task, uint64_t first,
                                  uint64_t count, char* packed) noexcept nogil


cdef inline char* bounce_of(const DeviceQueue* queue) noexcept nogil:
    """The one of the queue's two bounce buffers that the device is not using."""
    return <char*>queue.bounce[queue.current]
