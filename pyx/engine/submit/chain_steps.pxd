from pyx.engine.core.types cimport BatchPlan, ChainStep, Endpoint, Op
from pyx.includes.api cimport skiff_batch, skiff_transfer

# With the endpoint locked.
cdef extern int chain_check_peer_window(Endpoint* ep, const ChainStep* step) noexcept nogil
cdef extern int steps_enqueue(const skiff_transfer* transfer, Op* op) noexcept nogil
# Finds a batch's present plan, which lasts until the batch changes.
cdef extern int plan_for(Endpoint* ep, skiff_batch* batch, BatchPlan** plan) noexcept nogil
# Queues the plan's steps from number `first` on.
cdef extern int plan_enqueue(const BatchPlan* plan, size_t first, Op* parent) noexcept nogil
