# Gives the batch a plan, unless it has one. It needs the lock of an endpoint that is open.
from pyx.engine.core.types cimport Batch, BatchPlan
cdef extern int batch_plan(Batch* batch) noexcept nogil

# It takes NULL, and needs no lock.
cdef extern void plan_drop(BatchPlan* plan) noexcept nogil
