# After a collective's first error every step does nothing, so an algorithm need not check for one.
from libc.stdint cimport uint32_t, uint64_t

from pyx.group.core.types cimport Collective
from pyx.includes.api cimport skiff_endpoint, skiff_request

cdef struct Block:  # of the call's data, in bytes
    uint64_t start, length

# The endpoint to that rank, or NULL once the collective has failed.
cdef extern skiff_endpoint* step_endpoint(Collective* coll, uint32_t rank) noexcept nogil
# After a wait of one interval: whether it only timed out, and the collective goes on.
cdef extern bint step_retry(Collective* coll) noexcept nogil
# Waits for that rank's window of that name, and returns its offset.
cdef extern uint64_t step_find_window(Collective* coll, uint32_t rank,
                                      const char* name) noexcept nogil

# A message's buffer is in use until its request has been waited for.
cdef extern skiff_request* step_post(Collective* coll, uint32_t rank, unsigned kind, void* data,
                                     uint64_t length) noexcept nogil
# Waits for it and frees it. Returns the length of a message that was received.
cdef extern uint64_t step_wait(Collective* coll, skiff_request* request) noexcept nogil

# Registers our data with that rank, whose steps on it wait for this. Each step below implies it.
cdef extern void step_register(Collective* coll, uint32_t rank) noexcept nogil
# Combines our block into theirs, and signals them.
cdef extern void step_reduce(Collective* coll, uint32_t rank, Block block) noexcept nogil
cdef extern void step_read(Collective* coll, uint32_t rank, Block block) noexcept nogil
cdef extern void step_signal(Collective* coll, uint32_t rank) noexcept nogil
cdef extern void step_wait_signal(Collective* coll, uint32_t rank) noexcept nogil
# Waits for that rank's signal, reads the block, and acknowledges it with a signal.
cdef extern void step_pull(Collective* coll, uint32_t rank, Block block) noexcept nogil
# That rank will signal when it has read, and we need not wait for that until the end.
cdef extern void step_expect_ack(Collective* coll, uint32_t rank) noexcept nogil
cdef extern void step_wait_acks(Collective* coll) noexcept nogil
# Deregisters our data, and frees the requests that a failure has left.
cdef extern void step_release(Collective* coll) noexcept nogil


cdef inline uint32_t rank_after(const Collective* coll, uint32_t distance) noexcept nogil:
    return (coll.group.rank + distance) % coll.group.size


cdef inline uint32_t rank_before(const Collective* coll, uint32_t distance) noexcept nogil:
    return rank_after(coll, coll.group.size - distance)
