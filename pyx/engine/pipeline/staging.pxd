# None of these needs the endpoint's lock. A position counts the initiator's bytes.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, Task
from pyx.memory.device_queue cimport Lane
from pyx.memory.span cimport Span

cdef extern int piece_store(Lane* lane, const Span* target, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern int piece_fetch(Lane* lane, const Span* source, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern int piece_land(Lane* lane, const Task* task, char* bytes, uint64_t position,
                           uint64_t length) noexcept nogil
cdef extern int pieces_borrow(const Endpoint* ep, Lane* lane, Task* task) noexcept nogil
cdef extern uint64_t piece_elements(const Task* task) noexcept nogil
cdef extern int64_t piece_produce(Lane* lane, const Task* task, uint64_t first, uint64_t count,
                                  char* packed) noexcept nogil


cdef inline char* room_of(const Lane* lane) noexcept nogil:
    """The one of the lane's two rooms that the device is not using."""
    return <char*>lane.rooms[lane.turn]
