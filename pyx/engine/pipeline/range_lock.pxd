from pyx.engine.core.types cimport Endpoint, Task
from pyx.memory.device_queue cimport Lane
from pyx.memory.update_lock cimport Claim, Range

# For the arrival, which has no task. Gives 1, or 0 if it must be tried again, or the endpoint's
# error. The endpoint may have been unlocked meanwhile.
cdef extern int arrival_lock(Endpoint* ep, Claim* claim, Range* range) noexcept nogil
cdef extern void arrival_unlock(Claim* claim) noexcept nogil

# These wait, without the endpoint's lock. They fail if the task's windows or its endpoint close.
# task_lock finishes the lane first, and task_unlock finishes it before it lets go.
cdef extern int task_lock(const Task* task, Lane* lane, bint writing) noexcept nogil
cdef extern int task_unlock(Lane* lane) noexcept nogil
# For a launch, whose claim lasts until the lane has finished.
cdef extern int launch_lock(const Task* task, Lane* lane) noexcept nogil

cdef extern void claims_after_fork() noexcept nogil
