# Batches, under their endpoint's lock. core/types.pxd includes this file.

# The ops that one run of a batch posts as the steps of a chain. It never changes once it is made.
cdef struct BatchPlan:
    int references  # atomic
    size_t count
    Op* steps

# A write, a read, or a bare notification.
cdef struct BatchEntry:
    Op prepared
    uint32_t number  # among the caller's transfers, from 1
    bint is_repeat  # another entry copies the same bytes to the same place

# skiff.h's batch.
cdef struct Batch:
    Endpoint* endpoint
    BatchEntry* entries
    size_t count
    size_t capacity
    uint32_t transfers  # as the caller counts them
    BatchPlan* plan  # made at the first run after a change
