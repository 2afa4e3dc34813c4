from pyx.base.thread_pool cimport Work
from pyx.memory.cuda.context cimport SavedContext
from pyx.memory.memory_ops cimport Device

# Like cuda_enter, for Skiff's own work. Leave before waiting for that work to finish.
cdef extern int cuda_enter_for_work(Device* device, SavedContext* saved) noexcept nogil
cdef extern int cuda_work_context(const Device* device) noexcept nogil  # the one that would take
# While it is set, this thread's work is for the program's stream, so it takes the primary context.
cdef extern void cuda_set_enqueuing(bint is_enqueuing) noexcept nogil

# These bracket the time in which a stream may wait for an enqueued call.
cdef extern void cuda_waiting_begins(Device* device, bint is_captured) noexcept nogil
cdef extern void cuda_waiting_ends(Device* device, bint is_captured) noexcept nogil
# Whether a stream waits or is about to, and whether a graph could make one.
cdef extern bint cuda_has_waiting_stream(const Device* device) noexcept nogil
cdef extern bint cuda_may_have_waiting_stream(const Device* device) noexcept nogil

# For a call that waits until the context is idle. It is made now, unless a stream may wait; and
# then on a pool thread, once none does.
cdef extern void cuda_defer(Device* device, Work work, void* context, int index) noexcept nogil
# Makes the deferred calls now, and says whether there were any.
cdef extern bint cuda_run_deferred(Device* device) noexcept nogil
