# These need the endpoint's lock.
from pyx.engine.core.types cimport EnqueuedTransfer

# Sets `copied_steps` and the call's pieces if the stream itself can make all the plan's copies.
cdef extern int enqueued_copy_plan(EnqueuedTransfer* transfer) noexcept nogil
