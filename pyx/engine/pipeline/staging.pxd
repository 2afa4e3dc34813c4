# None of these needs the endpoint's lock. A position counts the initiator's bytes.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, Task
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

cdef extern int piece_store(DeviceQueue* queue, const Span* target, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern int piece_fetch(DeviceQueue* queue, const Span* source, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern int piece_apply(DeviceQueue* queue, const Task* task, char* bytes, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern int apply_ipc_source(const Endpoint* ep, DeviceQueue* queue, Task* task) noexcept nogil
cdef extern uint64_t piece_elements(const Task* task) noexcept nogil
cdef extern int64_t piece_produce(DeviceQueue* queue, const Task* task, uint64_t first,
                                  uint64_t count, char* packed) noexcept nogil


cdef inline char* bounce_of(const DeviceQueue* queue) noexcept nogil:
    """The one of the lane's two rooms that the device is not using."""
    return <char*>queue.bounce[queue.turn]
